#!lua flags=allow-oom
-- A person resolves every alert of an incident, a batch at a time. Returns the next cursor.
--include incidents
--include alerts
if not field(args.id, 'status') then
  return 'missing'
elseif field(args.id, 'resolved_at') then
  return '0'
end
if args.cursor == '0' then
  add_alert_event(args.id, {type = 'resolve_asked', by = args.by})
end
local scanned = redis.call('HSCAN', incident_key(args.id, 'alerts'), args.cursor, 'COUNT', 500)
local alerts = scanned[2]
for at = 1, #alerts, 2 do
  local known = cjson.decode(alerts[at + 1])
  -- No episode is marked: if the sender says again that it is firing, it is.
  resolve_alert(args.id, alerts[at], known, known.episode)
end
if not field(args.id, 'firing') then -- a fork
  set_indexed(args.id, 'alert_status', 'resolved')
  redis.call('HSET', incident_key(args.id), 'resolved_at', now)
  plan_outcome(args.id)
end
withdraw_stale_review(args.id)
return scanned[1]
