#!lua flags=allow-oom
-- Stores `args.outcome`, or with none plans another look, unless an alert has fired meanwhile.
--include incidents
--include alerts
--include tally
local id, queue = args.id, prefix .. 'outcomes'
if count(id, 'resolved_at') ~= args.resolved_at or field(id, 'outcome') then
  return
elseif not args.outcome then
  redis.call('ZADD', queue, 'XX', now + args.wait, id)
  return
end
redis.call('ZREM', queue, id)
redis.call('HSET', incident_key(id), 'outcome', cjson.encode(args.outcome))
add_alert_event(id, {type = 'outcome', verdict = args.outcome.verdict})
recount(id)
