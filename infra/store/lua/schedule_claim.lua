#!lua flags=allow-oom
-- Takes a schedule's firing, or renews the caller's hold on it. 1 if the caller has it.
local key = prefix .. 'schedule:' .. args.name
-- A new schedule starts with its next firing, not with the one before it was written.
redis.call('HSETNX', key, 'done', args.firing)
local state = redis.call('HMGET', key, 'done', 'holder', 'held_until')
if tonumber(state[1]) >= args.firing then return 0 end
if state[2] and state[2] ~= args.holder and tonumber(state[3]) > now then return 0 end
redis.call('HSET', key, 'holder', args.holder, 'held_until', now + args.lease)
return 1
