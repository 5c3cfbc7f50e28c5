#!lua flags=allow-oom
-- Leases what one incident owes a destination. Past `burst` messages in a window nothing is given
-- out until the window ends, and then everything at once, for a digest.
--include incidents
--include outbox
local window_open = now < paced('ends')
local storm = args.burst and paced('sent') >= args.burst
if now < paced('paused') or (storm and window_open) then
  return nil
end

-- Whether a message about another incident of its outage is on its way.
local function must_wait(id)
  local other = redis.call('HGET', leader_key(id), 'telling:' .. args.destination)
  return other and other ~= id and redis.call('HEXISTS', claims, other) == 1
    and (tonumber(redis.call('ZSCORE', due, other)) or 0) > now
end

local function is_graver_than_told(id)
  for _, gravity in ipairs(GRAVITIES) do
    if RANK[field(id, gravity)] > (RANK[redis.call('HGET', leader_key(id), told_field(gravity))] or 0) then
      return true
    end
  end
  return false
end

local wanted, taken = storm and args.most or 1, {}
local effort = storm and args.most or 50
for _, id in ipairs(redis.call('ZRANGE', due, '-inf', now, 'BYSCORE', 'LIMIT', 0, effort)) do
  local entries, owed = entries_of(id)
  local status = redis.call('HGET', incident_key(id), 'status')
  if not owed then
    redis.call('ZREM', due, id)
    redis.call('HDEL', claims, id)
  elseif status == 'running' or status == 'queued' then
    -- The run has yet to publish what it announced.
    redis.call('ZADD', due, now + (status == 'running' and 100 or 1000), id)
  elseif must_wait(id) then
    redis.call('ZADD', due, now + 100, id)
  else
    local leader = leader_key(id)
    redis.call('HSET', leader, 'telling:' .. args.destination, id)
    taken[#taken + 1] = {id, entries, redis.call('HGET', leader, 'thread:' .. args.destination),
      is_graver_than_told(id)}
    if #taken == wanted then
      break
    end
  end
end
if #taken == 0 then
  -- A whole window with nothing to tell ends a storm.
  if storm then
    redis.call('HDEL', pace, 'sent', 'ends')
  end
  return nil
end

local fence = redis.call('INCR', prefix .. 'outbox:fence')
for _, incident in ipairs(taken) do
  redis.call('ZADD', due, now + args.lease, incident[1])
  redis.call('HSET', claims, incident[1], fence)
end
if args.burst and window_open then
  redis.call('HINCRBY', pace, 'sent', 1)
elseif args.burst then
  redis.call('HSET', pace, 'ends', now + args.window, 'sent', #taken > 1 and args.burst or 1)
end
return {fence, taken}
