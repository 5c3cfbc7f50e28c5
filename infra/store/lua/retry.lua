#!lua flags=allow-oom
--include incidents
local status = field(args.id, 'status')
if not status then
  return 'missing'
elseif field(args.id, 'retried') == args.request then
  return 'done'
elseif status ~= 'failed' and status ~= 'cancelled' then
  return status
end
redis.call('HDEL', incident_key(args.id), 'error')
redis.call('HSET', incident_key(args.id), 'retried', args.request)
add_event(args.id, {type = 'retry_asked', by = args.by})
nudge(args.id)
return 'done'
