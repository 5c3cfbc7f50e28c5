#!lua flags=no-writes
-- The minute that it is, the first minute with roll-ups, and what is held against today's caps.
local minute = math.floor(now / 60000)
local first = tonumber(redis.call('ZSCORE', prefix .. 'rollup:first', 'day'))
local spend = prefix .. 'spend:' .. math.floor(now / 86400000)
local held = redis.call('HMGET', spend, 'held_nano', 'held_tokens')
return {minute, first and first * 1440 or minute, tonumber(held[1]) or 0, tonumber(held[2]) or 0}
