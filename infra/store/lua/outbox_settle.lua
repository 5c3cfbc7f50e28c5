#!lua flags=allow-oom
-- Stores what became of a claim, for each incident that it still holds, and lets go.
--include incidents
--include outbox
local held, attempted = 0, false
for _, outcome in ipairs(args.outcomes) do
  local id = outcome.id
  if holds(id) then
    held, attempted = held + 1, attempted or next(outcome.changed) ~= nil
    redis.call('HDEL', claims, id)
    -- The incident may have expired meanwhile, and a write would leave a key that nothing deletes.
    if redis.call('EXISTS', incident_key(id)) == 1 then
      for delivery, stored in pairs(outcome.changed) do
        redis.call('HSET', incident_key(id, 'deliveries'), delivery, stored)
      end
      if outcome.thread then
        redis.call('HSETNX', leader_key(id), 'thread:' .. args.destination, outcome.thread)
        for _, gravity in ipairs(GRAVITIES) do
          local told = redis.call('HGET', leader_key(id), told_field(gravity))
          if RANK[field(id, gravity)] > (RANK[told] or 0) then
            redis.call('HSET', leader_key(id), told_field(gravity), field(id, gravity))
          end
        end
        local receipt = cjson.decode(outcome.thread)
        if receipt.ts and receipt.channel then
          local thread = prefix .. 'thread:' .. receipt.channel .. ':' .. (receipt.thread or receipt.ts)
          redis.call('SET', thread, id, 'NX', 'PX', args.expire_after)
        end
      end
      for _, delivery in ipairs(outcome.dropped) do
        redis.call('HDEL', incident_key(id, 'deliveries'), delivery)
      end
      for _, event in ipairs(outcome.events) do
        add_event(id, event)
        local ending = event.error and 'failed' or 'delivered'
        local counter = 'deliveries|' .. ending .. '|' .. args.destination
        redis.call('HINCRBY', prefix .. 'metrics', counter, 1)
      end
    end
    if select(2, entries_of(id)) then
      redis.call('ZADD', due, now + outcome.delay, id)
    else
      redis.call('ZREM', due, id)
    end
  end
end

-- Only a message that arrived counts towards a storm.
if held == 1 and not args.sent and paced('sent') > 0 then
  redis.call('HINCRBY', pace, 'sent', -1)
elseif held > 1 and not attempted then
  redis.call('HDEL', pace, 'sent', 'ends')
end
if args.pause > 0 then
  redis.call('HSET', pace, 'paused', math.max(now + args.pause, paced('paused')))
end
