#!lua flags=allow-oom
--include incidents
--include outages
local status = field(args.id, 'status')
if not status then
  return 'missing'
elseif ENDED[status] then
  return status == 'cancelled' and 'done' or status
end
if redis.call('HSETNX', incident_key(args.id), 'cancel', 1) == 1 then
  add_event(args.id, {type = 'cancel_asked', by = args.by})
end
-- A run, live or crashed, may have a call to account for, so a lease holder ends those.
if status ~= 'running' and count(args.id, 'crashes') == 0 then
  finish(args.id, 'cancelled')
  give_up_lead(args.id)
end
return 'done'
