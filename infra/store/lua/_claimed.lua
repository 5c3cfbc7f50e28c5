-- What a run starts from. Needs _samples.
local function claimed(id)
  return {
    redis.call('HGETALL', incident_key(id)),
    kept_alerts(id),
    redis.call('LRANGE', incident_key(id, 'turns'), 0, -1),
    redis.call('HGETALL', incident_key(id, 'reviews')),
    redis.call('LRANGE', incident_key(id, 'journal'), 0, -1),
  }
end
