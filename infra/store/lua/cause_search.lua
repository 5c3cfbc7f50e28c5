#!lua flags=no-writes
-- The causes that share most terms with an incident. A term counts for more the rarer it is.
--include causes
local total = redis.call('ZCARD', prefix .. 'causes')
local weights, times, ids = {}, {}, {}
for _, term in ipairs(args.terms) do
  local holders = redis.call('ZRANGE', term_key(term), '+inf', now - args.keep, 'BYSCORE', 'REV',
    'LIMIT', 0, args.effort, 'WITHSCORES')
  local weight = math.log(1 + total / math.max(redis.call('ZCARD', term_key(term)), 1))
  for at = 1, #holders, 2 do
    local id = holders[at]
    if not weights[id] then
      ids[#ids + 1] = id
    end
    weights[id], times[id] = (weights[id] or 0) + weight, tonumber(holders[at + 1])
  end
end
table.sort(ids, function(one, other)
  if weights[one] ~= weights[other] then
    return weights[one] > weights[other]
  end
  return times[one] > times[other]
end)

local found = {}
for at = 1, math.min(#ids, args.most) do
  found[#found + 1] = redis.call('HGET', cause_key(ids[at]), 'cause') or nil
end
return found
