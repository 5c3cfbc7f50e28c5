#!lua flags=allow-oom
-- Checkpoint bodies outside the journal are to be deleted, up to the fence that this returns. The
-- timer is put off, not taken: the sweeper clears it afterwards, so a crash leaks nothing.
local at = tonumber(redis.call('ZSCORE', prefix .. 'timers', args.timer))
if at and at <= now then
  redis.call('ZADD', prefix .. 'timers', now + 60000, args.timer)
  return tonumber(args.detail)
end
