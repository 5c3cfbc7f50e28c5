#!lua flags=allow-oom
-- A full Redis must not keep anyone from signing in to decide, or from signing out.
redis.call('SET', args.key, args.value, 'PX', args.millis)
if args.value == '{}' then
  tell_readers('*')
end
