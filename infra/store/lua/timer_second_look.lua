#!lua flags=allow-oom
--include incidents
if not take_timer() then
  return
end
local status = field(args.id, 'status')
redis.call('HDEL', incident_key(args.id), 'late_since')
if field(args.id, 'resolved_at') then
  redis.call('HSET', incident_key(args.id), 'withdrew', 1) -- owed if it fires again
elseif status ~= 'failed' and status ~= 'cancelled' then
  redis.call('HINCRBY', incident_key(args.id), 'second_looks', 1)
  redis.call('RPUSH', incident_key(args.id, 'turns'), '{"kind":"second_look"}')
  -- A question is not pulled from under its reviewer: the turn follows the decision.
  if status ~= 'waiting' then
    nudge(args.id)
  end
end
