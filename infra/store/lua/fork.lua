#!lua
-- Opens an incident from a seed of state. It has no alerts of its own, so none can join it.
--include incidents
check_format()
if redis.call('EXISTS', incident_key(args.id)) == 0 then
  create(args.id, args.opening)
  redis.call('RPUSH', incident_key(args.id, 'samples'), unpack(args.samples))
end
