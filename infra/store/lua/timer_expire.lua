#!lua flags=allow-oom
-- Deletes a finished incident and all that points to it.
--include incidents
--include alerts
local id = args.id
if not (take_timer() and ENDED[field(id, 'status')]) then
  return nil
elseif field(id, 'firing') and is_open(id) then
  -- Deleted now, its alerts' next repeat would buy a new investigation.
  set_timer('expire', id, '', now + math.min(args.stale_after, args.expire_after) + 1000)
  return nil
end

local function forget(map, key)
  if key and redis.call('HGET', prefix .. map, key) == id then
    redis.call('HDEL', prefix .. map, key)
  end
end

for _, identity in ipairs(redis.call('HKEYS', incident_key(id, 'alerts'))) do
  forget('alerts', identity)
  clear_timer('lapse', id, identity)
end
forget('groups', field(id, 'group'))
clear_timer('shed', id, '')
clear_timer('second_look', id, '')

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

drop_checkpoints(id)
for _, part in ipairs(args.parts) do
  redis.call('UNLINK', incident_key(id, part))
end
redis.call('UNLINK', incident_key(id))
