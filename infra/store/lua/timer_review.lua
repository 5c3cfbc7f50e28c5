#!lua flags=allow-oom
--include incidents
if take_timer() and field(args.id, 'review') == args.detail then
  answer_review(args.id, {decision = 'expired', by = 'tocsin'})
  nudge(args.id)
end
