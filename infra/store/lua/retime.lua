#!lua flags=allow-oom
-- Sets the timers of finished incidents by the retention that is now in force.
--include incidents
for _, id in ipairs(args.ids) do
  if ENDED[field(id, 'status')] then
    local ended = count(id, 'ended_at')
    redis.call('ZADD', prefix .. 'ended', ended, id)
    redis.call('ZADD', prefix .. 'timers', 'XX', ended + args.shed_after, 'shed|' .. id .. '|')
    set_timer('expire', id, '', ended + args.expire_after)
  end
end
