-- Steps that several transitions of an incident share.
local ENDED = {completed = true, failed = true, cancelled = true}
-- Of severities and lanes alike.
local RANK = {info = 1, low = 2, medium = 3, high = 4, critical = 5}

local function field(id, name)
  return redis.call('HGET', incident_key(id), name)
end

local function count(id, name)
  return tonumber(field(id, name)) or 0
end

local function check_format()
  local stored = tonumber(redis.call('HGET', prefix .. 'meta', 'format')) or 0
  if stored > args.format then
    error({err = 'NEWERFORMAT ' .. stored})
  end
end

local function add_event(id, event)
  event.at = now
  redis.call('RPUSH', incident_key(id, 'events'), cjson.encode(event))
  tell_readers(id)
end

local function index_entry(term, id)
  return term .. '\0' .. id
end

local function set_indexed(id, name, value)
  local before = field(id, name)
  if before then
    redis.call('ZREM', prefix .. 'index', index_entry(name .. '=' .. before, id))
  end
  redis.call('ZADD', prefix .. 'index', 0, index_entry(name .. '=' .. value, id))
  redis.call('HSET', incident_key(id), name, value, 'updated_at', now)
end

local function set_status(id, status)
  if field(id, 'status') ~= status then
    set_indexed(id, 'status', status)
    add_event(id, {type = 'status', status = status})
  end
end

local function set_timer(kind, id, detail, at)
  redis.call('ZADD', prefix .. 'timers', at, kind .. '|' .. id .. '|' .. detail)
end

local function clear_timer(kind, id, detail)
  redis.call('ZREM', prefix .. 'timers', kind .. '|' .. id .. '|' .. detail)
end

-- True for exactly one of the sweepers that saw this timer due, and not if it has been put off.
local function take_timer()
  local at = tonumber(redis.call('ZSCORE', prefix .. 'timers', args.timer))
  return at and at <= now and redis.call('ZREM', prefix .. 'timers', args.timer) == 1
    and redis.call('EXISTS', incident_key(args.id)) == 1
end

local function drop_checkpoints(id)
  redis.call('UNLINK', incident_key(id, 'journal'))
  if redis.call('HGET', prefix .. 'meta', 'backend') == 'modules' then
    set_timer('bodies', id, count(id, 'fence'), now)
  end
end

local function due_key(id)
  return prefix .. 'due:' .. (field(id, 'alone') and 'alone' or field(id, 'lane'))
end

local function make_due(id, at)
  redis.call('ZADD', due_key(id), 'NX', at, id)
  if redis.call('HDEL', incident_key(id), 'ended_at') == 1 then
    redis.call('ZREM', prefix .. 'ended', id)
  end
  set_status(id, 'queued')
end

-- Tells the run of input from outside. A run under way sees the count change when it lets go.
local function nudge(id)
  redis.call('HINCRBY', incident_key(id), 'inputs', 1)
  if field(id, 'status') ~= 'running' then
    make_due(id, now)
  end
end

local function create(id, opening)
  redis.call('HSET', incident_key(id), 'format', args.format, 'created_at', now,
    'last_alert_at', now, 'lane', opening.lane, 'traceparent', opening.traceparent,
    'terms', cjson.encode(opening.terms))
  for name, value in pairs(opening.fields) do
    redis.call('HSET', incident_key(id), name, value)
  end
  for _, term in ipairs(opening.terms) do
    redis.call('ZADD', prefix .. 'index', 0, index_entry(term, id))
  end
  set_indexed(id, 'severity', opening.severity)
  set_indexed(id, 'alert_status', 'firing')
  make_due(id, now)
end

-- Stores the one answer to the open review (G6), and closes it.
local function answer_review(id, decision)
  local review = field(id, 'review')
  decision.at = now
  redis.call('HSET', incident_key(id, 'reviews'), review .. ':decision', cjson.encode(decision))
  redis.call('HDEL', incident_key(id), 'review', 'review_lapses')
  clear_timer('review', id, review)
  add_event(id, {type = 'review_decided', review_id = review, decision = decision.decision,
    by = decision.by})
end

-- Closes a review that has lost its point. Some, such as an action's unknown outcome, never do.
local function lapse_review(id, lapse)
  if field(id, 'review_lapses') then
    answer_review(id, {decision = lapse, by = 'tocsin'})
    nudge(id)
    return true
  end
end

-- Has the run look again at once, and ask anew whatever it was asking.
local function reassess(id)
  local status = field(id, 'status')
  if field(id, 'fence') and status ~= 'failed' and status ~= 'cancelled' then
    redis.call('RPUSH', incident_key(id, 'turns'), '{"kind":"reassess"}')
    if not lapse_review(id, 'superseded') and status ~= 'waiting' then
      nudge(id)
    end
  end
end

local function is_reassessed_after(id, turn)
  for _, later in ipairs(redis.call('LRANGE', incident_key(id, 'turns'), turn, -1)) do
    if cjson.decode(later).kind == 'reassess' then
      return true
    end
  end
  return false
end

local function finish(id, status)
  if field(id, 'review') then
    answer_review(id, {decision = 'cancelled', by = 'tocsin'})
  end
  redis.call('ZREM', due_key(id), id)
  redis.call('HDEL', incident_key(id), 'cancel', 'alone', 'crashes', 'errors', 'running_ms')
  redis.call('HSET', incident_key(id), 'ended_at', now)
  if status == 'cancelled' then
    redis.call('HSET', incident_key(id), 'cancelled_at', now)
  end
  redis.call('ZADD', prefix .. 'ended', now, id)
  set_status(id, status)
  set_timer('shed', id, '', now + args.shed_after)
  set_timer('expire', id, '', now + args.expire_after)
end
