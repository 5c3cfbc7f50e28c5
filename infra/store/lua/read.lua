#!lua flags=no-writes
-- Incidents as of one moment. A missing one is an empty list.
local found = {}
for position, id in ipairs(args.ids) do
  found[position] = {}
  local fields = redis.call('HGETALL', incident_key(id))
  if #fields > 0 then
    local samples = redis.call('LRANGE', incident_key(id, 'samples'), 0, args.samples - 1)
    local standings = {}
    for at, sample in ipairs(samples) do
      local identity = string.match(sample, '^%["(%x+)"')
      standings[at] = redis.call('HGET', incident_key(id, 'alerts'), identity)
    end
    found[position] = {fields, samples, standings,
      redis.call('HGETALL', incident_key(id, 'reviews')),
      redis.call('SRANDMEMBER', incident_key(id, 'links'), 50),
      redis.call('HVALS', incident_key(id, 'deliveries'))}
  end
end
return found
