#!lua flags=allow-oom
-- Gives the best due incident to a worker, with a lease and the next fencing number (G2).
-- If the reply is lost, nobody renews the lease and a sweeper takes it back.
--include incidents
--include samples
--include claimed
check_format()

local id, lane, due_at
for _, name in ipairs(args.lanes) do
  local first = redis.call('ZRANGE', prefix .. 'due:' .. name, '-inf', now, 'BYSCORE',
    'LIMIT', 0, 1, 'WITHSCORES')
  if first[1] and (not id or tonumber(first[2]) < due_at) then
    id, lane, due_at = first[1], name, tonumber(first[2])
    if not args.oldest_first then
      break
    end
  end
end
if not id then
  return nil
end

local incident = incident_key(id)
redis.call('ZREM', prefix .. 'due:' .. lane, id)
redis.call('ZADD', prefix .. 'leases', now + args.lease, id)
redis.call('SADD', prefix .. 'workers', args.worker)
redis.call('HINCRBY', incident, 'fence', 1)
redis.call('HSET', incident, 'worker', args.worker, 'worker_format', args.format, 'write', 0)
set_indexed(id, 'status', 'running')
add_event(id, {type = 'status', status = 'running', worker = args.worker})
return {id, now, now - due_at, claimed(id)}
