#!lua flags=no-writes
return redis.call('ZRANGE', prefix .. 'timers', '-inf', now, 'BYSCORE', 'LIMIT', 0, args.most)
