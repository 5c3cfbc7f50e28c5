#!lua flags=allow-oom
-- Records the format, and on first start the checkpoint backend. Returns the backend in force.
-- An older release must not take up what this one stores.
--include incidents
check_format()
redis.call('HSET', prefix .. 'meta', 'format', args.format)
redis.call('HSETNX', prefix .. 'meta', 'backend', args.backend)
return redis.call('HGET', prefix .. 'meta', 'backend')
