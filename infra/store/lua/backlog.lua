#!lua flags=no-writes
-- For each lane: how many incidents are due, and how long the first has waited.
local lanes = {}
for position, name in ipairs(args.lanes) do
  local key = prefix .. 'due:' .. name
  local first = redis.call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
  lanes[position] = {redis.call('ZCOUNT', key, '-inf', now), first[1] and now - first[2] or 0}
end
return {redis.call('LLEN', prefix .. args.queue), lanes}
