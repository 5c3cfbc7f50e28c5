-- The ledger's shared part. A call holds its worst case against the caps until it is settled.
--include rollups

-- Calls are an incident's, under its lease. With no incident they are a replay's judge's.
local owner = rawget(args, 'id')
if owner then
  check_fence()
end
local replay = prefix .. 'replay'
local account = owner and incident_key(owner) or replay .. ':judge'
local ledger = account .. ':ledger'
local replayed = not owner or redis.call('HEXISTS', account, 'unlisted') == 1

local function spend_key(day)
  return prefix .. 'spend:' .. day
end

-- Moves what counts against the caps of the call's incident, its replay, and the day it began.
local function hold(entry, nano, tokens)
  local keys = {account, spend_key(entry.day)}
  if entry.replay and entry.replay == redis.call('HGET', replay, 'id') then
    keys[3] = replay
  end
  for _, key in ipairs(keys) do
    redis.call('HINCRBY', key, 'held_nano', nano)
    redis.call('HINCRBY', key, 'held_tokens', tokens)
  end
  redis.call('PEXPIRE', spend_key(entry.day), 3 * 86400000)
end

-- Every call ends here, once. `outcome` has a `state`, and whatever is known of tokens and cost.
local function settle(entry, outcome)
  if entry.state ~= 'pending' then
    return false
  end
  for name, value in pairs(outcome) do
    entry[name] = value
  end
  redis.call('HSET', ledger, entry.id, cjson.encode(entry))

  if entry.state == 'rejected' then
    hold(entry, 0 - entry.reserved_nano, 0 - entry.reserved_tokens)
    roll_up_call(entry, nil, replayed)
    return true
  end
  -- What is unknown may have been billed, so its reservation stays held.
  local tokens = entry.input_tokens and entry.input_tokens + entry.output_tokens
  hold(
    entry,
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
    redis.call('HINCRBY', account, name, amount)
  end
  roll_up_call(entry, totals, replayed)
  return true
end
