#!lua flags=no-writes
-- All that a migration may rewrite, as of one moment; or nil if the incident needs none.
--include incidents
--include migrating
local id = args.id
if not is_outdated(id) then
  return nil
end
return {
  redis.call('HGET', prefix .. 'meta', 'backend') or 'core',
  mark_of(id),
  redis.call('HGETALL', incident_key(id)),
  redis.call('HGETALL', incident_key(id, 'reviews')),
  redis.call('HGETALL', incident_key(id, 'actions')),
  redis.call('LRANGE', incident_key(id, 'samples'), 0, -1),
  redis.call('LRANGE', incident_key(id, 'journal'), 0, -1),
}
