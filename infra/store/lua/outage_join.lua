#!lua flags=allow-oom
-- Puts an incident in the outage of its diagnosis, or in none. Returns the leader, if another.
--include incidents
--include outages
check_fence()
local id, diagnosis = args.id, args.diagnosis
local MOST_MEMBERS = 500

local function fires(other)
  return is_live(other) and now - count(other, 'last_alert_at') <= args.stale_after
end

local function is_going_on(leader)
  if field(leader, 'status') == 'cancelled' or field(leader, 'status') == 'failed' then
    return false -- it may never have been investigated
  end
  if field(leader, 'outage') ~= diagnosis or now - count(leader, 'created_at') >= args.max_age
    or redis.call('ZCARD', incident_key(leader, 'members')) >= MOST_MEMBERS then
    return false
  end
  for _, member in ipairs(redis.call('ZRANGE', incident_key(leader, 'members'), -50, -1)) do
    if fires(member) then
      return true
    end
  end
  return fires(leader)
end

if field(id, 'outage') ~= diagnosis then
  local heir = leave_outage(id)
  if heir and fires(heir) then
    reassess(heir)
  end
  if diagnosis and field(id, 'apart_from') ~= diagnosis and fires(id) then
    local leader = redis.call('GET', outage_key(diagnosis))
    if leader and is_going_on(leader) then
      set_leader(id, leader)
      add_event(id, {type = 'outage_joined', leader = leader})
      add_event(leader, {type = 'outage_grew', member = id})
    else
      redis.call('SET', outage_key(diagnosis), id, 'PX', args.max_age)
    end
    redis.call('HSET', incident_key(id), 'outage', diagnosis)
  end
end

-- Only the lead gets a model, and by its own risk, so a graver member takes its place.
local leader = field(id, 'part_of') or id
local heir = leader ~= id and id or take_heir(redis.call('ZRANGE', incident_key(id, 'members'), 0, -1))
if heir and fires(heir) and gravity(heir) > gravity(leader) then
  local members = redis.call('ZRANGE', incident_key(leader, 'members'), 0, -1)
  redis.call('DEL', incident_key(leader, 'members'))
  if redis.call('GET', outage_key(diagnosis)) == leader then
    redis.call('SET', outage_key(diagnosis), heir, 'PX', args.max_age)
  end
  pass_lead(leader, heir, {leader, unpack(members)})
  add_event(leader, {type = 'outage_joined', leader = heir})
  if heir ~= id then
    reassess(heir)
  end
end
return field(id, 'part_of')
