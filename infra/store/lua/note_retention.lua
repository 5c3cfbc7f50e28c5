#!lua flags=allow-oom
redis.call('HSET', prefix .. 'meta', 'retention', args.retention)
