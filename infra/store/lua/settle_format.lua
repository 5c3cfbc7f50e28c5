#!lua flags=allow-oom
-- Records the format and the checkpoint backend on first start. Returns the backend in force.
--include incidents
check_format()
redis.call('HSETNX', prefix .. 'meta', 'format', args.format)
redis.call('HSETNX', prefix .. 'meta', 'backend', args.backend)
return redis.call('HGET', prefix .. 'meta', 'backend')
