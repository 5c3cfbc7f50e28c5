#!lua
-- Stores a batch of alerts, opens incidents for them and marks those due, all at once (G1).
-- With no allow-oom flag, a full Redis refuses it whole. Returns each alert's incident id, or ''.
--include incidents
--include alerts
check_format()

local RANK = {info = 1, low = 2, medium = 3, high = 4, critical = 5}
local SAMPLES = 20
-- How often a flapping alert gets its withdrawn action proposed again.
local FLAPS = 20
local EARLY_RESOLVE_MEMORY = 15 * 60 * 1000

local function open_incident_in(map, key)
  local id = key and redis.call('HGET', prefix .. map, key)
  return id and is_open(id) and id
end

-- Each late alert puts the second look off, but a steady trickle cannot put it off for ever.
local function plan_second_look(id, most)
  if field(id, 'fence') and count(id, 'second_looks') < most then
    redis.call('HSETNX', incident_key(id), 'late_since', now)
    local latest = count(id, 'late_since') + 5 * args.second_look_after
    set_timer('second_look', id, '', math.min(now + args.second_look_after, latest))
  end
end

local function raise_severity(id, opening)
  local due_at = redis.call('ZSCORE', due_key(id), id)
  redis.call('ZREM', due_key(id), id)
  if RANK[opening.lane] > RANK[field(id, 'lane')] then
    redis.call('HSET', incident_key(id), 'lane', opening.lane)
  end
  if due_at then
    redis.call('ZADD', due_key(id), due_at, id)
  end
  set_indexed(id, 'severity', opening.severity)
  add_event(id, {type = 'severity_raised', severity = opening.severity})
  local status = field(id, 'status')
  if field(id, 'fence') and status ~= 'failed' and status ~= 'cancelled' then
    redis.call('RPUSH', incident_key(id, 'turns'), '{"kind":"reassess"}')
    if not lapse_review(id, 'superseded') and status ~= 'waiting' then
      nudge(id)
    end
  end
end

local function fire(alert)
  local id = open_incident_in('alerts', alert.identity) or open_incident_in('groups', alert.group)
  if not id then
    id = alert.id
    create(id, alert.opening)
    if alert.group then
      redis.call('HSET', prefix .. 'groups', alert.group, id)
      redis.call('HSET', incident_key(id), 'group', alert.group)
    end
  end
  local incident, known = incident_key(id), known_alert(id, alert.identity)
  redis.call('HSET', incident, 'last_alert_at', now, 'updated_at', now)
  if known then
    redis.call('HINCRBY', incident, 'repeats', 1)
    if known.episode and alert.started and alert.started <= known.episode then
      return id
    end
  else
    redis.call('HSET', prefix .. 'alerts', alert.identity, id)
    if redis.call('HINCRBY', incident, 'alert_count', 1) <= SAMPLES then
      redis.call('RPUSH', incident_key(id, 'samples'), alert.sample)
    end
    plan_second_look(id, args.max_second_looks)
  end

  local firing = {status = 'firing', started = alert.started}
  if known and known.started and known.started > (alert.started or 0) then
    firing.started = known.started
  end
  redis.call('HSET', incident_key(id, 'alerts'), alert.identity, cjson.encode(firing))
  if not known or known.status == 'resolved' then
    redis.call('HINCRBY', incident, 'firing', 1)
    if redis.call('HDEL', incident, 'resolved_at') == 1 then
      set_indexed(id, 'alert_status', 'firing')
      add_alert_event(id, {type = 'alerts_firing'})
    end
    -- The review that its resolve withdrew is needed after all.
    if redis.call('HDEL', incident, 'withdrew') == 1 then
      plan_second_look(id, args.max_second_looks + FLAPS)
    end
  end
  if alert.lapses then
    set_timer('lapse', id, alert.identity, alert.lapses)
  end
  if RANK[alert.opening.severity] > RANK[field(id, 'severity')] then
    raise_severity(id, alert.opening)
  end

  local early = tonumber(redis.call('GET', prefix .. 'resolved:' .. alert.identity))
  if early and alert.started and firing.started <= early then
    resolve_alert(id, alert.identity, firing, early)
  end
  return id
end

local function latest(one, other)
  return one and other and math.max(one, other) or one or other
end

local function resolve(alert)
  local id = redis.call('HGET', prefix .. 'alerts', alert.identity)
  local known = id and known_alert(id, alert.identity)
  local episode, ended = alert.started or alert.ended, alert.ended or alert.started
  if episode and not (known and is_open(id)) then
    -- Its firing may still be on the way.
    local key = prefix .. 'resolved:' .. alert.identity
    local newest = latest(episode, tonumber(redis.call('GET', key)))
    redis.call('SET', key, newest, 'PX', EARLY_RESOLVE_MEMORY)
  end
  if not known then
    return ''
  end
  if not (ended and known.started and ended < known.started) then
    resolve_alert(id, alert.identity, known, latest(episode, known.episode))
  end
  return id
end

local ids = {}
for position, alert in ipairs(args.alerts) do
  ids[position] = alert.opening and fire(alert) or resolve(alert)
end
return ids
