#!lua flags=allow-oom
-- An incident that has been taken up again sets this timer anew when it ends.
--include incidents
if take_timer() and ENDED[field(args.id, 'status')] then
  drop_checkpoints(args.id)
end
