#!lua flags=no-writes
-- Incidents as of one moment. A missing one is an empty list.
--include samples
local found = {}
for position, id in ipairs(args.ids) do
  found[position] = {}
  local fields = redis.call('HGETALL', incident_key(id))
  if #fields > 0 then
    local turn = redis.call('HGET', incident_key(id), 'turn')
    found[position] = {fields, kept_alerts(id),
      redis.call('HGETALL', incident_key(id, 'reviews')),
      redis.call('SRANDMEMBER', incident_key(id, 'links'), 50),
      redis.call('ZRANGE', incident_key(id, 'members'), 0, 499),
      redis.call('HVALS', incident_key(id, 'deliveries')),
      redis.call('LRANGE', incident_key(id, 'turns'), turn and cjson.decode(turn).number or 0, -1)}
  end
end
return found
