-- Incidents with one diagnosis are one outage, which the gravest of them leads. Needs _incidents.
local function outage_key(diagnosis)
  return prefix .. 'diagnosed:' .. diagnosis
end

local function set_leader(id, leader)
  redis.call('HSET', incident_key(id), 'part_of', leader)
  redis.call('ZADD', incident_key(leader, 'members'), count(id, 'created_at'), id)
end

local function is_live(id)
  local status = field(id, 'status')
  return count(id, 'firing') > 0 and status ~= 'cancelled' and status ~= 'failed'
end

-- The lane never falls, while the risk, which picks the model, is that of the alerts that fire.
local function gravity(id)
  local risk = field(id, 'risk')
  return 10 * RANK[risk and cjson.decode(risk).level or field(id, 'lane')] + RANK[field(id, 'severity')]
end

local function take_heir(members)
  local best
  for place, member in ipairs(members) do
    if is_live(member) and (not best or gravity(member) > gravity(members[best])) then
      best = place
    end
  end
  return table.remove(members, best or 1)
end

-- The heir gets the members, the outage's threads, and what each destination has heard of it.
local function pass_lead(id, heir, members)
  redis.call('HDEL', incident_key(heir), 'part_of')
  add_event(heir, {type = 'outage_led'})
  for _, name in ipairs(redis.call('HKEYS', incident_key(id))) do
    if string.match(name, '^thread:') or string.match(name, '^told:') then
      redis.call('HSETNX', incident_key(heir), name, field(id, name))
    end
  end
  for _, member in ipairs(members) do
    if member ~= heir then
      set_leader(member, heir)
    end
  end
end

-- If it leads, a member takes over: the gravest and oldest that fires, if any does.
-- Returns such an heir, which has had no investigation of its own.
local function leave_outage(id)
  local diagnosis, leader = field(id, 'outage'), field(id, 'part_of')
  redis.call('HDEL', incident_key(id), 'outage', 'part_of')
  if leader then
    redis.call('ZREM', incident_key(leader, 'members'), id)
    add_event(id, {type = 'outage_left', leader = leader})
    return
  end
  local members = redis.call('ZRANGE', incident_key(id, 'members'), 0, -1)
  local heir = take_heir(members)
  redis.call('DEL', incident_key(id, 'members'))
  if diagnosis and redis.call('GET', outage_key(diagnosis)) == id then
    redis.call(unpack(heir and {'SET', outage_key(diagnosis), heir, 'KEEPTTL'}
      or {'DEL', outage_key(diagnosis)}))
  end
  if heir then
    pass_lead(id, heir, members)
    return is_live(heir) and heir
  end
end

-- A lead that is cancelled or fails may never have been investigated.
local function give_up_lead(id)
  local heir = not field(id, 'part_of') and leave_outage(id)
  if heir then
    reassess(heir)
  end
end
