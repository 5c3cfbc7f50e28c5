#!lua flags=allow-oom
-- A person takes an incident out of its outage. It stays out while its diagnosis stays the same.
--include incidents
--include outages
local id = args.id
if not field(id, 'status') then
  return 'missing'
end
local was_member = field(id, 'part_of')
if not was_member and redis.call('EXISTS', incident_key(id, 'members')) == 0 then
  return field(id, 'apart_from') and 'done' or 'alone'
end
redis.call('HSET', incident_key(id), 'apart_from', field(id, 'outage'))
add_event(id, {type = 'detach_asked', by = args.by})
local heir = leave_outage(id)
if was_member or heir then
  reassess(heir or id) -- it has had no investigation of its own
end
return 'done'
