-- Steps that keep an incident's alerts. Needs _incidents.

-- Whether the incident still takes in alerts.
local function is_open(id)
  local times = redis.call('HMGET', incident_key(id), 'last_alert_at', 'resolved_at')
  return times[1] and now - times[1] <= args.stale_after
    and not (times[2] and now - times[2] >= args.reopen_window)
end

local function known_alert(id, identity)
  local stored = redis.call('HGET', incident_key(id, 'alerts'), identity)
  return stored and cjson.decode(stored)
end

-- A flapping alert must not grow the timeline for ever.
local function add_alert_event(id, event)
  if redis.call('LLEN', incident_key(id, 'events')) < 1000 then
    add_event(id, event)
  end
end

-- `episode` marks the firing that has ended, so that a late copy of it can be told from a new one.
local function resolve_alert(id, identity, known, episode)
  redis.call('HSET', incident_key(id, 'alerts'), identity,
    cjson.encode({status = 'resolved', started = known.started, episode = episode}))
  clear_timer('lapse', id, identity)
  if known.status == 'firing' and redis.call('HINCRBY', incident_key(id), 'firing', -1) == 0 then
    set_indexed(id, 'alert_status', 'resolved')
    redis.call('HSET', incident_key(id), 'resolved_at', now)
    add_alert_event(id, {type = 'alerts_resolved'})
    if lapse_review(id, 'withdrawn') then
      redis.call('HSET', incident_key(id), 'withdrew', 1)
    end
  end
end
