#!lua flags=allow-oom
-- Stores a migrated incident, unless it has changed since it was read. From ARGV[3] on, each
-- command is its length and then its words.
--include incidents
--include migrating
check_format()
local id = args.id
if not is_outdated(id) or mark_of(id) ~= args.mark then
  return
end
local at = 3
while at <= #ARGV do
  local length = tonumber(ARGV[at])
  redis.call(unpack(ARGV, at + 1, at + length))
  at = at + length + 1
end
redis.call('HSET', incident_key(id), 'format', args.format)
redis.call('HSET', prefix .. 'meta', 'format', args.format)
-- A worker of an earlier release must write no more. Its lease then lapses.
if field(id, 'worker') and count(id, 'worker_format') < args.format then
  redis.call('HINCRBY', incident_key(id), 'fence', 1)
end
