#!lua flags=allow-oom
-- Extends a worker's leases. Says of each: held, lost, or cancel if someone has asked for that.
local standings = {}
for position, lease in ipairs(args.leases) do
  local id, fence = lease[1], tostring(lease[2])
  local held = redis.call('HMGET', incident_key(id), 'fence', 'worker', 'cancel')
  if held[1] == fence and held[2] == args.worker then
    redis.call('ZADD', prefix .. 'leases', now + args.lease, id)
    standings[position] = held[3] and 'cancel' or 'held'
  else
    standings[position] = 'lost'
  end
end
return standings
