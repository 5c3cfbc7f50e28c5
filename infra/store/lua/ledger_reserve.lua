#!lua flags=allow-oom
-- Returns the name of the cap that `args.need` would pass. Otherwise opens `args.entry`, if given.
--include ledger
check_fence()
local ledger, entry = incident_key(args.id, 'ledger'), args.entry
if entry and redis.call('HEXISTS', ledger, entry.id) == 1 then
  return false
end

local day = math.floor(now / 86400000)
for _, scope in ipairs({{'incident', incident_key(args.id)}, {'day', spend_key(day)}}) do
  for _, unit in ipairs({'nano', 'tokens'}) do
    local cap, need = scope[1] .. '_' .. unit, args.need[unit]
    local held = tonumber(redis.call('HGET', scope[2], 'held_' .. unit)) or 0
    if need and held + need > args.caps[cap] then
      return cap
    end
  end
end

if entry then
  entry.state, entry.at, entry.day = 'pending', now, day
  entry.number = redis.call('HLEN', ledger) + 1
  redis.call('HSET', ledger, entry.id, cjson.encode(entry))
  hold(day, entry.reserved_nano, entry.reserved_tokens)
end
return false
