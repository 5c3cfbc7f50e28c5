#!lua flags=allow-oom
--include outbox
for _, id in ipairs(args.ids) do
  if not holds(id) then
    return 0
  end
  redis.call('ZADD', due, now + args.lease, id)
end
return 1
