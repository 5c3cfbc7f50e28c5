#!lua flags=allow-oom
-- Records a firing's outcome, once, if the caller still holds it.
local key = prefix .. 'schedule:' .. args.name
if redis.call('HGET', key, 'holder') ~= args.holder then return 0 end
redis.call('HDEL', key, 'holder', 'held_until')
redis.call('HSET', key, 'done', args.firing)
redis.call('LPUSH', key .. ':outcomes', ARGV[3])
redis.call('LTRIM', key .. ':outcomes', 0, args.kept - 1)
return 1
