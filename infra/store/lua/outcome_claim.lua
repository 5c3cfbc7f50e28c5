#!lua flags=allow-oom
-- Returns the time, and the resolved incidents that are due a look. They are put off, not taken, so
-- that the look of a worker that dies is made again.
--include incidents
--include tally
local queue, due = prefix .. 'outcomes', {}
for _, id in ipairs(redis.call('ZRANGE', queue, '-inf', now, 'BYSCORE', 'LIMIT', 0, args.most)) do
  local status = field(id, 'status')
  if not field(id, 'resolved_at') then
    redis.call('ZREM', queue, id)
    recount(id)
  elseif status == 'queued' or status == 'running' then
    redis.call('ZADD', queue, now + 2000, id)
  else
    redis.call('ZADD', queue, now + args.lease, id)
    due[#due + 1] = id
  end
end
return {now, due}
