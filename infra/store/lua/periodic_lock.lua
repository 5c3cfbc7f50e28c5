#!lua flags=allow-oom
return redis.call('SET', prefix .. 'turn:' .. args.job, 1, 'NX', 'PX', args.millis) and 1 or 0
