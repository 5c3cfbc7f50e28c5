#!lua flags=allow-oom
--include incidents
--include alerts
--include outages
--include deletion
local id = args.id
if not (take_timer() and ENDED[field(id, 'status')]) then
  return nil
elseif field(id, 'firing') and is_open(id) then
  -- Deleted now, its alerts' next repeat would buy a new investigation.
  set_timer('expire', id, '', now + math.min(args.stale_after, args.expire_after) + 1000)
else
  delete_incident(id)
end
