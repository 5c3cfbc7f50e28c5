#!lua flags=allow-oom
-- Records that an action is about to be called (G5). Returns what is known of this try:
-- first, again (an earlier run may have made the call), cancelled, resolved, or the stored outcome.
check_fence()
local actions = incident_key(args.id, 'actions')
local known = redis.call('HGET', actions, args.call)
if known and string.sub(known, 1, 1) == '{' then
  return known
elseif known and known ~= args.intent then
  return 'again'
elseif redis.call('HEXISTS', incident_key(args.id), 'cancel') == 1 then
  return 'cancelled'
elseif args.only_while_firing and redis.call('HEXISTS', incident_key(args.id), 'resolved_at') == 1 then
  return 'resolved'
end
redis.call('HSET', actions, args.call, args.intent)
return 'first'
