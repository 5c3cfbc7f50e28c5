#!lua flags=allow-oom
-- Records that an action is about to be called (G5). Returns the stored outcome of this try, or
-- first, or again if an earlier run may have made the call, or the reason not to make it.
check_fence()
local actions = incident_key(args.id, 'actions')
local known = redis.call('HGET', actions, args.call)
if known and string.sub(known, 1, 1) == '{' then
  return known
elseif known then
  return known == args.intent and 'first' or 'again'
end

local standing = redis.call('HMGET', incident_key(args.id), 'cancel', 'resolved_at', 'severity')
if standing[1] then
  return 'cancelled'
elseif args.unattended_at and standing[2] then
  redis.call('HSET', incident_key(args.id), 'withdrew', 1)
  return 'resolved'
elseif args.unattended_at and standing[3] ~= args.unattended_at then
  return 'reassessed'
end
redis.call('HSET', actions, args.call, args.intent)
return 'first'
