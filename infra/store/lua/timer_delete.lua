#!lua flags=allow-oom
-- Goes on with a deletion that has begun.
--include incidents
--include outages
--include deletion
if take_timer() then
  delete_incident(args.id)
end
