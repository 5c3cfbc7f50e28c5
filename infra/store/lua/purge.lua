#!lua flags=allow-oom
-- Deletes, or begins to delete, one incident if it ended long enough ago. Returns 1 if so.
--include incidents
--include outages
--include deletion
local id = args.id
if not ENDED[field(id, 'status')] or now - count(id, 'ended_at') < args.older_than then
  return 0
end
delete_incident(id)
return 1
