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

local same_call, unattended = 'called:' .. args.digest, 'unattended:' .. args.name

local function is_called_in_outage()
  local leader = field(args.id, 'part_of') or args.id
  local parts = redis.call('ZRANGE', incident_key(leader, 'members'), 0, -1)
  parts[#parts + 1] = leader
  for _, other in ipairs(parts) do
    if other ~= args.id and (field(other, same_call) or field(other, unattended)) then
      return true
    end
  end
  return false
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
elseif now - args.approved_at > args.lasts then
  return 'late'
elseif args.is_unattended and now - count(args.id, 'last_alert_at') > args.lasts then
  return 'unheard'
elseif args.is_unattended and is_called_in_outage() then
  return 'called'
end
redis.call('HSET', incident_key(args.id), same_call, now)
if args.is_unattended then
  redis.call('HSET', incident_key(args.id), unattended, now)
end
redis.call('HSET', actions, args.call, args.intent)
return 'first'
