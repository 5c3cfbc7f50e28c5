#!lua flags=allow-oom
-- Drops a finished incident's checkpoints. Returns the last fence whose bodies can go with them.
-- An incident that has been taken up again sets this timer anew when it ends.
--include incidents
if take_timer() and ENDED[field(args.id, 'status')] then
  redis.call('UNLINK', incident_key(args.id, 'journal'))
  return count(args.id, 'fence')
end
