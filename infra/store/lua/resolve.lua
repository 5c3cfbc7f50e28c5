#!lua flags=allow-oom
-- A person resolves every alert of an incident.
--include incidents
--include alerts
if not field(args.id, 'status') then
  return 'missing'
elseif field(args.id, 'resolved_at') then
  return 'done'
end
add_alert_event(args.id, {type = 'resolve_asked', by = args.by})
local alerts = redis.call('HGETALL', incident_key(args.id, 'alerts'))
for at = 1, #alerts, 2 do
  local known = cjson.decode(alerts[at + 1])
  -- No episode is marked: if the sender says again that it is firing, it is.
  resolve_alert(args.id, alerts[at], known, known.episode)
end
if #alerts == 0 then -- a fork
  set_indexed(args.id, 'alert_status', 'resolved')
  redis.call('HSET', incident_key(args.id), 'resolved_at', now)
  lapse_review(args.id, 'withdrawn')
end
return 'done'
