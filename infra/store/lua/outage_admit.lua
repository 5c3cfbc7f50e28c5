#!lua flags=allow-oom
-- Returns the reason not to call a model, or '', and whether the call is a trial. Finding out that
-- a model still hangs takes a whole timeout, so the outage goes on for everyone but one caller.
local reason = redis.call('GET', args.key)
if reason then
  return {reason, 0}
end
local hung = redis.call('GET', args.key .. ':hung')
if hung then
  redis.call('SET', args.key, hung, 'PX', args.millis)
end
return {'', hung and 1 or 0}
