#!lua flags=allow-oom
-- Stores a person's decision if its review is the open one (G6). Returns the decision that
-- stands, which may be an earlier one, or nil for an unknown review.
--include incidents
if field(args.id, 'review') == args.review then
  local timer = 'review|' .. args.id .. '|' .. args.review
  -- The sweeper may be down: an approval after the deadline must not count all the same.
  local late = tonumber(redis.call('ZSCORE', prefix .. 'timers', timer)) <= now
  answer_review(args.id, late and {decision = 'expired', by = 'tocsin'} or args.decision)
  nudge(args.id)
end
return redis.call('HGET', incident_key(args.id, 'reviews'), args.review .. ':decision')
