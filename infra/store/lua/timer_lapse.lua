#!lua flags=allow-oom
-- An alert's own lease has run out. No episode is marked: the sender may only have been cut off.
--include incidents
--include alerts
if take_timer() then
  resolve_alert(args.id, args.detail, known_alert(args.id, args.detail), nil)
  withdraw_stale_review(args.id)
end
