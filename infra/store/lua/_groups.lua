-- Finds the incident of an alert's group. Needs _incidents and _alerts.

-- Whether it would investigate another alert.
local function takes_news(id)
  local state = redis.call('HMGET', incident_key(id), 'status', 'cancel', 'created_at')
  return state[1] ~= 'failed' and state[1] ~= 'cancelled' and not state[2]
    and now - state[3] < args.max_age
end

local function incident_of_group(key)
  local id = redis.call('HGET', prefix .. 'groups', key)
  return id and is_open(id) and takes_news(id) and id
end

-- Each workload has an incident of its own, except in a storm.
local function group_key(alert)
  local group = alert.group
  if not group.own or incident_of_group(group.own) then
    return group.own or group.key
  end
  local shared = incident_of_group(group.key)
  if shared and redis.call('ZSCORE', incident_key(shared, 'things'), alert.thing or '') then
    return group.key
  end
  local storm = prefix .. 'storm:' .. group.key
  local failing = redis.call('INCRBY', storm, group.together > args.most_apart and group.together or 1)
  redis.call('PEXPIRE', storm, args.storm_lasts, 'NX')
  return failing > args.most_apart and group.key or group.own
end

local function join_group(alert)
  local key = alert.group and group_key(alert)
  local id = key and incident_of_group(key)
  if not id then
    id = alert.id
    create(id, alert.opening)
    if key then
      redis.call('HSET', prefix .. 'groups', key, id)
      redis.call('HSET', incident_key(id), 'group', key)
    end
  end
  return id
end

-- Some senders give one identity to an alert wherever it fires, as Sentry does to an issue.
local function is_elsewhere(id, alert)
  for level, name in pairs(alert.group and alert.group.place or {}) do
    if (field(id, 'place:' .. level) or name) ~= name then
      return true
    end
  end
  return false
end

local function note_place(id, alert)
  for level, name in pairs(alert.group and alert.group.place or {}) do
    redis.call('HSETNX', incident_key(id), 'place:' .. level, name)
  end
end

-- The latest incident that held the alert, then the open ones that hold it for other places.
local function holders_of(identity)
  local id = redis.call('HGET', prefix .. 'alerts', identity)
  local known = id and known_alert(id, identity)
  local holders = {known and id or nil}
  for _, other in ipairs(known and known.also or {}) do
    if is_open(other) and known_alert(other, identity) then
      holders[#holders + 1] = other
    end
  end
  return holders
end
