#!lua
-- Stores a verdict on a report, and with it the cause that it confirms, in place of any earlier one.
--include incidents
--include causes
if not field(args.id, 'status') then
  return 0
elseif field(args.id, 'feedback') == args.feedback then
  return 1
end
redis.call('HSET', incident_key(args.id), 'feedback', args.feedback, 'updated_at', now)
add_event(args.id, {type = 'feedback', by = args.by, correct = args.correct})

forget(args.id)
if args.cause and args.keep > 0 then
  redis.call('HSET', cause_key(args.id), 'cause', args.cause, 'terms', cjson.encode(args.terms))
  redis.call('PEXPIRE', cause_key(args.id), args.keep)
  for _, index in ipairs(indexes(args.terms)) do
    redis.call('ZREMRANGEBYSCORE', index, '-inf', now - args.keep)
    redis.call('ZADD', index, now, args.id)
    redis.call('PEXPIRE', index, args.keep)
  end
end
return 1
