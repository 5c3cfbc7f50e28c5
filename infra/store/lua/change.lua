#!lua
-- Stores the change in ARGV[3], and forgets the old ones.
redis.call('ZADD', args.key, args.at, ARGV[3])
redis.call('ZREMRANGEBYSCORE', args.key, '-inf', now - args.keep)
redis.call('ZREMRANGEBYRANK', args.key, 0, -args.most - 1)
redis.call('PEXPIRE', args.key, args.keep)
