#!lua flags=allow-oom
-- Owes failed deliveries anew, unless they have changed since they were read.
--include incidents
local deliveries = incident_key(args.id, 'deliveries')
for _, failed in ipairs(args.failed) do
  if redis.call('HGET', deliveries, failed.id) == failed.stored then
    redis.call('HSET', deliveries, failed.id, failed.anew)
    redis.call('ZADD', prefix .. 'outbox:due:' .. failed.destination, 'NX', 0, args.id)
    add_event(args.id, {type = 'resend_asked', destination = failed.destination, by = args.by})
  end
end
