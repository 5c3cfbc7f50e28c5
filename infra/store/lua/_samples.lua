-- The alerts that an incident keeps whole, with how each now stands, and what those that fire are
-- about: the first few things, and how many there are.
local function kept_alerts(id)
  local samples, standings = redis.call('LRANGE', incident_key(id, 'samples'), 0, -1), {}
  for _, later in ipairs(redis.call('HVALS', incident_key(id, 'latest'))) do
    samples[#samples + 1] = later
  end
  for at, sample in ipairs(samples) do
    local identity = string.match(sample, '^%["(%x+)"')
    standings[at] = redis.call('HGET', incident_key(id, 'alerts'), identity)
  end
  local things = incident_key(id, 'things')
  return {samples, standings, redis.call('ZRANGE', things, 0, 99), redis.call('ZCARD', things)}
end
