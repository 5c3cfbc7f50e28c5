#!lua flags=allow-oom
-- Marks every pending call as lost, and puts it on the timeline.
--include ledger
for _, stored in ipairs(redis.call('HVALS', ledger)) do
  local entry = cjson.decode(stored)
  if settle(entry, {state = 'lost'}) then
    redis.call('RPUSH', incident_key(args.id, 'events'), cjson.encode({
      type = 'model_call', at = now, worker = entry.worker, state = 'lost',
      node = entry.node, tier = entry.tier, model = entry.model,
    }))
  end
end
