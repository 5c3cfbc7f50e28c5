#!lua flags=allow-oom
-- Stores a batch of alerts, opens incidents for them and marks those due, all at once (G1).
-- Returns each alert's incident id, or ''. Whether there is room is for the caller to check.
--include incidents
--include alerts
--include groups
check_format()

local SAMPLES, LATEST = 20, 20
local MOST_TERMS = 20000
local EARLY_RESOLVE_MEMORY = 15 * 60 * 1000
local touched = {}

local function is_graver(id, opening)
  return RANK[opening.severity] > RANK[field(id, 'severity')]
    or RANK[opening.lane] > RANK[field(id, 'lane')]
end

local function is_late_copy(alert, known)
  return known.episode and alert.started and alert.started <= known.episode
end

local function incident_for(alert, holders)
  for _, id in ipairs(holders) do
    if is_open(id) and not is_elsewhere(id, alert) then
      local known = known_alert(id, alert.identity)
      local is_repeat = known.status == 'firing' and not is_graver(id, alert.opening)
      if is_repeat or is_late_copy(alert, known) or takes_news(id) then
        return id, known
      end
      resolve_alert(id, alert.identity, known, known.episode) -- it moves on
      touched[id] = true
    end
  end
  local id = join_group(alert)
  return id, known_alert(id, alert.identity)
end

local function held_elsewhere(id, alert, holders)
  local others = {}
  for _, other in ipairs(holders) do
    if other ~= id and is_open(other) and known_alert(other, alert.identity).status == 'firing' then
      others[#others + 1] = other
    end
  end
  return others[1] and others
end

local function raise(id, opening)
  local due_at = redis.call('ZSCORE', due_key(id), id)
  redis.call('ZREM', due_key(id), id)
  if RANK[opening.lane] > RANK[field(id, 'lane')] then
    redis.call('HSET', incident_key(id), 'lane', opening.lane)
  end
  if due_at then
    redis.call('ZADD', due_key(id), due_at, id)
  end
  if RANK[opening.severity] > RANK[field(id, 'severity')] then
    set_indexed(id, 'severity', opening.severity)
    add_event(id, {type = 'severity_raised', severity = opening.severity})
  else
    add_event(id, {type = 'risk_raised', risk = opening.lane})
  end
  reassess(id)
end

local function add_terms(id, terms)
  local own = incident_key(id, 'terms')
  for _, term in ipairs(redis.call('SCARD', own) < MOST_TERMS and terms or {}) do
    if redis.call('ZADD', prefix .. 'index', 'NX', 0, index_entry(term, id)) == 1 then
      redis.call('SADD', own, term)
    end
  end
end

-- Alerts that the settings treat alike have one profile. One of each that fires is always kept.
local function stands_for_profile(id, alert)
  local holder = field(id, 'profile:' .. alert.profile)
  local known = holder and known_alert(id, holder)
  if not (known and known.status == 'firing' and known.profile == alert.profile) then
    redis.call('HSET', incident_key(id), 'profile:' .. alert.profile, alert.identity)
    return true
  end
end

-- A repeat takes only the place of an alert that has resolved, so that a storm's repeats write little.
local function make_room(id, is_repeat)
  local latest, spare = incident_key(id, 'latest'), nil
  if redis.call('HLEN', latest) < LATEST then
    return true
  end
  for _, other in ipairs(redis.call('HRANDFIELD', latest, 3)) do
    local known = known_alert(id, other)
    if field(id, 'profile:' .. known.profile) ~= other
      and (known.status == 'resolved' or not (is_repeat or spare)) then
      spare = other
    end
  end
  return spare and redis.call('HDEL', latest, spare)
end

local function fire(alert)
  local holders = holders_of(alert.identity)
  local id, known = incident_for(alert, holders)
  local incident, latest = incident_key(id), incident_key(id, 'latest')
  redis.call('HSET', incident, 'last_alert_at', now, 'updated_at', now)
  if known then
    redis.call('HINCRBY', incident, 'repeats', 1)
    if is_late_copy(alert, known) then
      return id
    end
  end

  local is_repeat = known and known.status == 'firing'
  local has_moved = is_repeat and known.thing ~= alert.thing
  local is_changed = not is_repeat or has_moved or known.profile ~= alert.profile
  local is_new_thing = (not is_repeat or has_moved) and count_thing(id, alert.thing, 1) == 1
  if has_moved and known.thing then
    count_thing(id, known.thing, -1)
    plan_second_look(id, true)
  end
  note_place(id, alert)
  local is_new_sort = stands_for_profile(id, alert)
  local firing = {status = 'firing', started = alert.started, profile = alert.profile,
    thing = alert.thing, also = held_elsewhere(id, alert, holders)}
  if known then
    firing.place, firing.at = known.place, is_repeat and known.at or now
    if known.started and known.started > (alert.started or 0) then
      firing.started = known.started
    end
  else
    firing.place, firing.at = redis.call('HINCRBY', incident, 'alert_count', 1), now
  end
  if holders[1] ~= id then
    redis.call('HSET', prefix .. 'alerts', alert.identity, id)
  end
  redis.call('HSET', incident_key(id, 'alerts'), alert.identity, cjson.encode(firing))
  local is_sampled = (firing.place or SAMPLES + 1) <= SAMPLES
  if is_sampled and not known then
    redis.call('RPUSH', incident_key(id, 'samples'), alert.sample)
  elseif redis.call('HEXISTS', latest, alert.identity) == 1 then
    if is_changed then
      redis.call('HSET', latest, alert.identity, alert.sample)
    end
  elseif (is_changed or not is_sampled) and (make_room(id, not is_changed) or is_new_sort) then
    redis.call('HSET', latest, alert.identity, alert.sample)
  end

  if not known and firing.place > 1 then
    add_terms(id, alert.opening.terms)
  end
  if not is_repeat then
    local resolved_at = tonumber(field(id, 'resolved_at'))
    redis.call('HINCRBY', incident, 'firing', 1)
    if redis.call('HDEL', incident, 'resolved_at') == 1 then
      set_indexed(id, 'alert_status', 'firing')
      add_alert_event(id, {type = 'alerts_firing'})
      redis.call('HDEL', incident, 'outcome')
      plan_outcome(id) -- which takes it out of the roll-ups
    end
    local withdrew = redis.call('HDEL', incident, 'withdrew') == 1
    local is_back = known and args.max_second_looks > 0
    local is_unseen = not known and (is_new_sort or (is_new_thing and args.max_second_looks > 0))
    plan_second_look(id, withdrew or is_back or alert.proposes or is_unseen)
    -- After a real pause it may have another cause, and nothing speaks for waiting.
    if resolved_at and now - resolved_at >= args.second_look_after
      and count(id, 'second_looks') < args.max_second_looks then
      redis.call('ZADD', prefix .. 'timers', 'XX', now, 'second_look|' .. id .. '|')
    end
    if is_new_sort and not known and field(id, 'status') == 'waiting' then
      nudge(id) -- so that the open question reaches this alert's destinations too
    end
  end
  if alert.lapses then
    set_timer('lapse', id, alert.identity, alert.lapses)
  end
  if is_graver(id, alert.opening) then
    raise(id, alert.opening)
  end

  local early = tonumber(redis.call('GET', prefix .. 'resolved:' .. alert.identity))
  if early and alert.started and firing.started <= early then
    resolve_alert(id, alert.identity, firing, early, true)
    touched[id] = true
  end
  return id
end

local function later(one, other)
  return one and other and math.max(one, other) or one or other
end

local function resolve(alert)
  local episode, ended = alert.started or alert.ended, alert.ended or alert.started
  local holders, found = holders_of(alert.identity), nil
  for _, id in ipairs(holders) do
    -- A rule may have given the firing a place that its resolve does not get.
    if #holders == 1 or not is_elsewhere(id, alert) then
      local known = known_alert(id, alert.identity)
      found = found or id
      if not (ended and known.started and ended < known.started) then
        resolve_alert(id, alert.identity, known, later(episode, known.episode), true)
        touched[id] = true
      end
    end
  end
  if episode and args.has_room and not (found and is_open(found)) then
    -- Its firing may still be on the way.
    local key = prefix .. 'resolved:' .. alert.identity
    local newest = later(episode, tonumber(redis.call('GET', key)))
    redis.call('SET', key, newest, 'PX', EARLY_RESOLVE_MEMORY)
  end
  return found or ''
end

local ids = {}
for position, alert in ipairs(args.alerts) do
  ids[position] = alert.opening and fire(alert) or resolve(alert)
end
for id in pairs(touched) do
  withdraw_stale_review(id)
end
return ids
