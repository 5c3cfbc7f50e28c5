#!lua flags=allow-oom
redis.call('HINCRBY', prefix .. 'meta', 'refusals', 1)
