#!lua flags=allow-oom
-- Links an incident, both ways, to the latest others that still fire and have the same suspect.
-- Returns their ids.
check_fence()
local suspected = prefix .. 'suspected:' .. args.suspect

-- A fork has no alerts of its own, so it never counts.
local function fires(id)
  local state = redis.call('HMGET', incident_key(id), 'firing', 'last_alert_at')
  return (tonumber(state[1]) or 0) > 0 and now - state[2] <= args.stale_after
end

local linked = {}
if not fires(args.id) then
  return linked
end
for _, other in ipairs(redis.call('ZREVRANGE', suspected, 0, -1)) do
  if other ~= args.id and #linked < args.most and fires(other) then
    redis.call('SADD', incident_key(args.id, 'links'), other)
    redis.call('SADD', incident_key(other, 'links'), args.id)
    linked[#linked + 1] = other
  end
end
redis.call('ZADD', suspected, now, args.id)
redis.call('ZREMRANGEBYRANK', suspected, 0, -10 * args.most)
redis.call('PEXPIRE', suspected, args.keep)
return linked
