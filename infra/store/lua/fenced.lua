#!lua flags=allow-oom
-- MULTI under a fence: applies a run's commands together, once, and only while it holds the lease.
-- From ARGV[3] on, each command is its length and then its words.
check_fence()
local incident = incident_key(args.id)
local applied = tonumber(redis.call('HGET', incident, 'write'))
if applied >= args.write then
  return 0
elseif applied < args.write - 1 then
  return redis.error_reply('LEASELOST Redis has lost writes of this run')
end
redis.call('HSET', incident, 'write', args.write, 'updated_at', now)

local at, timeline, has_news = 3, incident_key(args.id, 'events'), false
while at <= #ARGV do
  local length = tonumber(ARGV[at])
  redis.call(unpack(ARGV, at + 1, at + length))
  has_news = has_news or ARGV[at + 2] == timeline
  at = at + length + 1
end
if has_news then
  tell_readers(args.id)
end
return 1
