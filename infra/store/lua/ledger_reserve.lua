#!lua flags=allow-oom
-- Returns the name of the cap that `args.need` would pass. Otherwise opens `args.entry`, if given.
--include ledger
local entry = args.entry
if entry and redis.call('HEXISTS', ledger, entry.id) == 1 then
  return false
end

local day, caps = math.floor(now / 86400000), args.caps
local current = replayed and redis.call('HMGET', replay, 'id', 'cap_nano') or {}
if replayed then
  -- The share kept for high risk is for incidents that are happening now.
  caps.day_nano, caps.day_tokens = caps.common_nano, caps.common_tokens
  caps.replay_nano = tonumber(current[2])
end
for _, scope in ipairs({{'incident', account}, {'day', spend_key(day)}, {'replay', replay}}) do
  for _, unit in ipairs({'nano', 'tokens'}) do
    local cap, need = scope[1] .. '_' .. unit, args.need[unit]
    if need and caps[cap] then
      local held = tonumber(redis.call('HGET', scope[2], 'held_' .. unit)) or 0
      if held + need > caps[cap] then
        local refused = string.format('refused:%s:%d', cap, caps[cap])
        if scope[1] == 'day' and not replayed then
          local is_first = redis.call('HSETNX', account, refused .. ':' .. day, 1)
          redis.call('HINCRBY', spend_key(day), refused, is_first)
          redis.call('HSET', spend_key(day), refused .. ':need', string.format('%d', need))
          redis.call('PEXPIRE', spend_key(day), 3 * 86400000)
        end
        return cap
      end
    end
  end
end

if entry then
  entry.state, entry.at, entry.day, entry.replay = 'pending', now, day, current[1] or nil
  entry.number = redis.call('HLEN', ledger) + 1
  redis.call('HSET', ledger, entry.id, cjson.encode(entry))
  hold(entry, entry.reserved_nano, entry.reserved_tokens)
end
return false
