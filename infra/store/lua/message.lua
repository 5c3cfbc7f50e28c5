#!lua
-- Adds what a person asks for as a turn. The turn carries its own id, so a repeat adds nothing.
--include incidents
local status, turns = field(args.id, 'status'), incident_key(args.id, 'turns')
if not status then
  return 'missing'
elseif redis.call('LPOS', turns, args.turn) then
  return 'done'
elseif status == 'failed' or status == 'cancelled' or status == 'waiting' then
  return status
elseif count(args.id, 'questions') >= args.most then
  return 'full'
end
redis.call('HINCRBY', incident_key(args.id), 'questions', 1)
redis.call('RPUSH', turns, args.turn)
add_event(args.id, {type = cjson.decode(args.turn).kind, by = args.by})
nudge(args.id)
return 'done'
