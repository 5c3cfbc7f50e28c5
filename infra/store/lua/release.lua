#!lua flags=allow-oom
-- Ends a claim: the incident is queued again, waits for a person, or is over. ARGV[3], if given,
-- is the whole journal, packed. Returns the new status.
--include incidents
--include alerts
--include outages
check_fence()

local id, incident, status = args.id, incident_key(args.id), args.status
redis.call('ZREM', prefix .. 'leases', id)
redis.call('HDEL', incident, 'worker', 'write', 'crashes', 'error')
redis.call('HINCRBY', incident, 'running_ms', args.ran)
if ARGV[3] then
  redis.call('DEL', incident_key(id, 'journal'))
  redis.call('RPUSH', incident_key(id, 'journal'), ARGV[3])
end
if args.took_in then
  -- Not at once, since a reader may hold the journal as it was.
  set_timer('bodies', id, args.fence, now + 10000)
end
if args.error then
  redis.call('HSET', incident, 'error', args.error)
  redis.call('HINCRBY', incident, 'errors', 1)
end

local unseen_input = count(id, 'inputs') ~= args.inputs
if status ~= 'completed' and field(id, 'cancel') then
  finish(id, 'cancelled')
elseif status == 'queued' then
  -- A run that is handed over goes to the front of its lane.
  make_due(id, args.delay > 0 and now + args.delay or count(id, 'created_at'))
elseif status == 'waiting' then
  local review = args.review
  redis.call('HDEL', incident, 'alone', 'errors', 'running_ms')
  if redis.call('HSETNX', incident_key(id, 'reviews'), review.id, review.stored) == 1 then
    redis.call('HSET', incident, 'review', review.id)
    if review.lapses then
      redis.call('HSET', incident, 'review_lapses', 1)
    end
    set_timer('review', id, review.id, review.expires)
    add_event(id, {type = 'review_asked', review_id = review.id})
  end
  local has_lapsed = withdraw_stale_review(id)
    or (is_reassessed_after(id, args.turn) and lapse_review(id, 'superseded'))
  if has_lapsed or unseen_input then
    make_due(id, now)
  else
    set_status(id, 'waiting')
  end
elseif status == 'completed' and unseen_input then
  make_due(id, now)
else
  finish(id, status)
end
status = field(id, 'status')
if status == 'cancelled' or status == 'failed' then
  give_up_lead(id)
end
return status
