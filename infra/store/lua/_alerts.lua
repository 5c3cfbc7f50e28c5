-- Steps that keep an incident's alerts. Needs _incidents.
local LONGEST_LOOK_PAUSE = 3600 * 1000

-- Whether messages about its alerts still go to the incident.
local function is_open(id)
  local times = redis.call('HMGET', incident_key(id), 'last_alert_at', 'resolved_at')
  return times[1] and now - times[1] <= args.stale_after
    and not (times[2] and now - times[2] >= args.reopen_window)
end

local function known_alert(id, identity)
  local stored = redis.call('HGET', incident_key(id, 'alerts'), identity)
  return stored and cjson.decode(stored)
end

-- Only a fork's alerts are unknown, and they stand or fall with the fork.
local function has_resolved(id, identity)
  local known = identity and known_alert(id, identity)
  return field(id, 'resolved_at') or (known and known.status == 'resolved')
end

-- A flapping alert must not grow the timeline for ever.
local function add_alert_event(id, event)
  if redis.call('LLEN', incident_key(id, 'events')) < 1000 then
    add_event(id, event)
  end
end

-- Each late alert puts the second look off, but a steady trickle cannot put it off for ever.
-- Past the cap, only news gets a look, and each such look waits twice as long as the last.
local function plan_second_look(id, is_news)
  local excess = count(id, 'second_looks') - args.max_second_looks
  if not field(id, 'fence') or (excess >= 0 and not is_news) then
    return
  end
  redis.call('HSETNX', incident_key(id), 'late_since', now)
  local since, pause = count(id, 'late_since'), args.second_look_after
  local at = math.min(now + pause, since + 5 * pause)
  if excess >= 0 then
    at = since + math.min(pause * 2 ^ math.min(excess, 30), math.max(pause, LONGEST_LOOK_PAUSE))
  end
  set_timer('second_look', id, '', math.floor(at))
end

-- The alert with which the open review's action lapses.
local function alert_under_review(id)
  local review = field(id, 'review')
  local action = review and cjson.decode(redis.call('HGET', incident_key(id, 'reviews'), review)).action
  if type(action) == 'table' then
    return action.alert
  end
end

-- What was withdrawn is proposed again: for another alert, or for this one when it fires anew.
local function note_withdrawal(id)
  if field(id, 'resolved_at') then
    redis.call('HSET', incident_key(id), 'withdrew', 1)
  else
    plan_second_look(id, true)
  end
end

local function withdraw_stale_review(id)
  if field(id, 'review_lapses') and has_resolved(id, alert_under_review(id)) then
    lapse_review(id, 'withdrawn')
    note_withdrawal(id)
    return true
  end
end

-- Returns how many alerts about the thing now fire.
local function count_thing(id, thing, change)
  local firing = thing and tonumber(redis.call('ZINCRBY', incident_key(id, 'things'), change, thing))
  if firing == 0 then
    redis.call('ZREM', incident_key(id, 'things'), thing)
  end
  return firing
end

-- Soon, but not at once: the sources must have seen something of the time after the resolve.
local function plan_outcome(id)
  redis.call('ZADD', prefix .. 'outcomes', now + 3000, id)
end

-- `episode` marks the firing that has ended, so that a late copy of it can be told from a new one.
-- `by_sender` is false where a person closed it, it lapsed or it moved: its symptom may remain.
-- Call withdraw_stale_review afterwards.
local function resolve_alert(id, identity, known, episode, by_sender)
  local was_firing = known.status == 'firing'
  known.status, known.episode = 'resolved', episode
  redis.call('HSET', incident_key(id, 'alerts'), identity, cjson.encode(known))
  clear_timer('lapse', id, identity)
  local has_recovered = was_firing and count_thing(id, known.thing, -1) == 0
  if was_firing and redis.call('HINCRBY', incident_key(id), 'firing', -1) == 0 then
    set_indexed(id, 'alert_status', 'resolved')
    redis.call('HSET', incident_key(id), 'resolved_at', now, 'sender_resolved', by_sender and 1 or 0)
    plan_outcome(id)
    add_alert_event(id, {type = 'alerts_resolved'})
  elseif has_recovered and redis.call('EXISTS', incident_key(id, 'things')) == 1 then
    plan_second_look(id, true) -- the report may be about it
  end
end
