#!lua flags=no-writes
-- The minute that it is, the first minute with roll-ups, and what is held against today's caps.
local minute = math.floor(now / 60000)
local first = tonumber(redis.call('ZSCORE', prefix .. 'rollup:first', 'day'))
local spend = prefix .. 'spend:' .. math.floor(now / 86400000)
return {minute, first and first * 1440 or minute, redis.call('HGETALL', spend)}
