#!lua flags=allow-oom
--include ledger
settle(cjson.decode(redis.call('HGET', ledger, args.call)), args.outcome)
