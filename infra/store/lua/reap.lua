#!lua flags=allow-oom
-- Takes back the leases that have run out, and those of workers found gone (G3).
--include incidents

local gone = {}
for _, worker in ipairs(args.gone) do
  if redis.call('PUBSUB', 'NUMSUB', prefix .. 'worker:' .. worker)[2] == 0 then
    gone[worker] = true
    redis.call('SREM', prefix .. 'workers', worker)
  end
end

local leases = redis.call('ZRANGE', prefix .. 'leases', '-inf', next(gone) and '+inf' or now,
  'BYSCORE', 'WITHSCORES')
local taken = {}
for at = 1, #leases, 2 do
  local id = leases[at]
  local incident, worker = incident_key(id), field(id, 'worker')
  if not worker then
    redis.call('ZREM', prefix .. 'leases', id)
  elseif gone[worker] or tonumber(leases[at + 1]) <= now then
    redis.call('ZREM', prefix .. 'leases', id)
    redis.call('HDEL', incident, 'worker', 'write')
    redis.call('HSET', incident, 'taken_from', worker)
    redis.call('HINCRBY', prefix .. 'meta', 'takeovers', 1)
    local crashes = redis.call('HINCRBY', incident, 'crashes', 1)
    if crashes >= args.max_crashes then
      -- Whoever claims it next only records the failure, which is safe among neighbours.
      redis.call('HDEL', incident, 'alone')
    elseif crashes >= args.isolate_after then
      redis.call('HSET', incident, 'alone', 1)
    end
    add_event(id, {type = 'worker_lost', worker = worker,
      last_seen = tonumber(leases[at + 1]) - args.lease,
      reason = gone[worker] and 'gone' or 'silent', alone = field(id, 'alone') and true or false})
    make_due(id, count(id, 'created_at'))
    taken[#taken + 1] = id
  end
end
return taken
