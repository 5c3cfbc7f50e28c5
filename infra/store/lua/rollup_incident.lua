#!lua flags=allow-oom
-- Counts an incident as it stands in `args.facts`, and the steps on its timeline since last time.
--include tally
check_fence()
local incident, facts = incident_key(args.id), args.facts
local stored = redis.call('HMGET', incident, 'created_at', 'unlisted', 'forked_from')
if stored[2] then
  return
end

local before = read_tally(args.id)
if before then
  facts.service = before.service
  -- A run that fails before it has read its state knows less than the last one did.
  if not facts.route then
    for _, name in ipairs({'route', 'risk', 'variant', 'escalated', 'to_human', 'stance', 'blamed'}) do
      facts[name] = before[name]
    end
  end
else
  facts.route = facts.route or 'none'
  facts.service = service_row(facts.service, tonumber(stored[1]))
  add_metric('incidents|' .. facts.route, 1)
end
-- One model may stand in for the other: 1 if its route says strong and no strong model answered,
-- and -1 the other way round.
facts.strong_missed = (facts.route == 'strong' or facts.escalated == 1) and 1 or 0
for _, text in ipairs(redis.call('HVALS', incident_key(args.id, 'ledger'))) do
  local call = cjson.decode(text)
  if call.tier == 'strong' and call.state == 'answered' then
    facts.strong_missed = facts.strong_missed - 1
    break
  end
end
if facts.failed == 1 and not (before and before.failed == 1) then
  add_metric('failures', 1)
end
-- The time to the first report. A review or a follow-up does not lengthen it.
if before and before.ms then
  facts.ms = before.ms
elseif facts.ms then
  add_metric('report_bucket|' .. args.limit .. '|' .. facts.route, 1)
  add_metric('report_micros|' .. facts.route, facts.ms * 1000)
end
-- A fork was not drawn by lot, so it is no member of its group.
if stored[3] then
  facts.variant = nil
elseif facts.variant then
  facts.usage = {}
  for _, name in ipairs(args.usage) do
    facts.usage[name] = tonumber(redis.call('HGET', incident, name)) or 0
  end
end

local steps, seen = {}, before and before.events or 0
local function add_step(node, outcome, amount)
  local name = 'step|' .. node .. '|' .. outcome
  steps[name] = (steps[name] or 0) + amount
end
local events = redis.call('LRANGE', incident_key(args.id, 'events'), seen, -1)
for _, text in ipairs(events) do
  local event = string.find(text, '"node_', 1, true) and cjson.decode(text)
  local outcome = event and string.match(event.type, '^node_(%a+)$')
  -- Nothing is running now, so a node that started and did not end was cut off.
  if outcome == 'started' then
    add_step(event.node, 'cut_off', 1)
  elseif outcome then
    add_step(event.node, 'cut_off', -1)
    add_step(event.node, outcome, 1)
  end
end
facts.events = seen + #events
retally(args.id, facts, steps)
