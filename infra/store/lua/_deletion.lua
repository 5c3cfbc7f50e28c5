-- Deletes an incident and all that points to it. Needs _incidents and _outages.
local ALERTS_AT_A_TIME = 1000

local function forget(map, key, id)
  if key and redis.call('HGET', prefix .. map, key) == id then
    redis.call('HDEL', prefix .. map, key)
  end
end

-- False if there is more to do: a storm's alerts go a batch at a time, and the rest after them.
local function delete_incident(id)
  forget('groups', field(id, 'group'), id)
  local alerts, later_terms = incident_key(id, 'alerts'), incident_key(id, 'terms')
  redis.call('UNLINK', incident_key(id, 'latest'))
  for _, identity in ipairs(redis.call('HRANDFIELD', alerts, ALERTS_AT_A_TIME)) do
    forget('alerts', identity, id)
    clear_timer('lapse', id, identity)
    redis.call('HDEL', alerts, identity)
  end
  for _, term in ipairs(redis.call('SPOP', later_terms, 3 * ALERTS_AT_A_TIME)) do
    redis.call('ZREM', prefix .. 'index', index_entry(term, id))
  end
  if redis.call('EXISTS', alerts, later_terms) > 0 then
    set_timer('delete', id, '', now)
    return false
  end

  leave_outage(id)
  for _, kind in ipairs({'shed', 'second_look', 'expire', 'delete'}) do
    clear_timer(kind, id, '')
  end
  local terms = cjson.decode(field(id, 'terms'))
  for _, name in ipairs({'status', 'severity', 'alert_status'}) do
    terms[#terms + 1] = name .. '=' .. field(id, name)
  end
  for _, route in ipairs({'none', 'cheap', 'strong'}) do
    terms[#terms + 1] = 'route=' .. route
  end
  for _, term in ipairs(terms) do
    redis.call('ZREM', prefix .. 'index', index_entry(term, id))
  end
  redis.call('ZREM', prefix .. 'ended', id)
  redis.call('ZREM', prefix .. 'outcomes', id)
  redis.call('ZREM', due_key(id), id)
  drop_checkpoints(id)
  for _, part in ipairs(args.parts) do
    redis.call('UNLINK', incident_key(id, part))
  end
  redis.call('UNLINK', incident_key(id))
  tell_readers(id)
  return true
end
