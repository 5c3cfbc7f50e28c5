-- The ledger's shared part. A call holds its worst case against the caps until it is settled.
--include rollups

local function spend_key(day)
  return prefix .. 'spend:' .. day
end

-- Moves what counts against the incident's caps, and against those of the day the call began.
local function hold(day, nano, tokens)
  for _, key in ipairs({incident_key(args.id), spend_key(day)}) do
    redis.call('HINCRBY', key, 'held_nano', nano)
    redis.call('HINCRBY', key, 'held_tokens', tokens)
  end
  redis.call('PEXPIRE', spend_key(day), 3 * 86400000)
end

-- Every call ends here, once. `outcome` has a `state`, and whatever is known of tokens and cost.
local function settle(entry, outcome)
  if entry.state ~= 'pending' then
    return false
  end
  for name, value in pairs(outcome) do
    entry[name] = value
  end
  redis.call('HSET', incident_key(args.id, 'ledger'), entry.id, cjson.encode(entry))

  local replayed = redis.call('HEXISTS', incident_key(args.id), 'unlisted') == 1
  if entry.state == 'rejected' then
    roll_up_call(entry, nil, replayed)
    hold(entry.day, 0 - entry.reserved_nano, 0 - entry.reserved_tokens)
    return true
  end
  -- What is unknown may have been billed, so its reservation stays held.
  local tokens = entry.input_tokens and entry.input_tokens + entry.output_tokens
  hold(
    entry.day,
    (entry.cost_nano or entry.reserved_nano) - entry.reserved_nano,
    (tokens or entry.reserved_tokens) - entry.reserved_tokens
  )
  local totals = {
    model_calls = 1,
    input_tokens = entry.input_tokens or 0,
    output_tokens = entry.output_tokens or 0,
    cost_nano = entry.cost_nano or 0,
    unpriced_calls = entry.cost_nano and 0 or 1,
    lost_calls = entry.state == 'lost' and 1 or 0,
  }
  for name, amount in pairs(totals) do
    redis.call('HINCRBY', incident_key(args.id), name, amount)
  end
  roll_up_call(entry, totals, replayed)
  return true
end
