#!lua flags=no-writes
-- Ids with every term, newest first, older than `before`. Walks the rarest term's entries, at most
-- `effort` of them. Returns the ids and, if entries are left, the last id looked at.
local index = prefix .. 'index'

local rarest, fewest
for _, term in ipairs(args.terms) do
  local entries = redis.call('ZLEXCOUNT', index, '[' .. term .. '\0', '(' .. term .. '\1')
  if not fewest or entries < fewest then
    rarest, fewest = term, entries
  end
end

local function has_all(id)
  for _, term in ipairs(args.terms) do
    if term ~= rarest and not redis.call('ZSCORE', index, term .. '\0' .. id) then
      return false
    end
  end
  return true
end

local ids, last, looked = {}, args.before, 0
while true do
  local from = '(' .. rarest .. (last and '\0' .. last or '\1')
  local entries = redis.call('ZRANGE', index, from, '[' .. rarest .. '\0', 'BYLEX', 'REV',
    'LIMIT', 0, 250)
  if #entries == 0 then
    return {ids}
  end
  for _, entry in ipairs(entries) do
    local id = string.sub(entry, #rarest + 2)
    local wanted = has_all(id)
    if looked >= args.effort or (wanted and #ids == args.limit) then
      return {ids, last}
    elseif wanted then
      ids[#ids + 1] = id
    end
    last, looked = id, looked + 1
  end
end
