#!lua flags=allow-oom
-- Records that an action is about to be called (G5). Returns the stored outcome of this try, or
-- first, or again if an earlier run may have made the call, or the reason not to make it.
--include incidents
--include alerts
check_fence()
local actions = incident_key(args.id, 'actions')
local known = redis.call('HGET', actions, args.call)
if known and string.sub(known, 1, 1) == '{' then
  return known
elseif known then
  return known == args.intent and 'first' or 'again'
end

if field(args.id, 'cancel') then
  return 'cancelled'
elseif args.alert and has_resolved(args.id, args.alert) then
  note_withdrawal(args.id)
  return 'resolved'
elseif args.is_unattended and is_reassessed_after(args.id, args.turn) then
  return 'reassessed'
elseif count(args.id, 'cancelled_at') >= args.approved_at then
  return 'retried'
end
redis.call('HSET', actions, args.call, args.intent)
return 'first'
