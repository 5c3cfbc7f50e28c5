#!lua flags=allow-oom
--include ledger
check_fence()
settle(cjson.decode(redis.call('HGET', incident_key(args.id, 'ledger'), args.call)), args.outcome)
