#!lua flags=no-writes
local series = {}
for position, key in ipairs(args.keys) do
  series[position] = redis.call('HMGET', key, unpack(args.fields))
end
return series
