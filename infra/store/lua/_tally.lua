-- An incident's own part in the roll-ups. What it last added is kept in its field `tally`, and only
-- the difference is applied, so counting again is harmless and a changed fact moves its count.
--include rollups

-- Histograms have buckets a tenth apart; as GROWTH in rollups.py.
local function bucket(amount)
  return amount < 1 and -1 or math.floor(math.log(amount) / math.log(1.1))
end

-- How the model stood to code, and whether the report was right. As _quality_of in own_sums.py.
local function add_quality(measures, facts)
  for _, name in pairs({facts.verdict or false, facts.outcome or false}) do
    if name then
      measures[name] = 1
      measures[facts.stance and facts.stance .. ':' .. name or name] = 1
    end
  end
  if facts.stance then
    measures[facts.stance .. ':incidents'] = 1
    local judged = facts.verdict or ({borne_out = 'right', refuted = 'wrong'})[facts.outcome or '']
    if judged then
      measures[facts.stance .. ':judged_' .. judged] = 1
    end
  end
end

local function shares_of(facts)
  local measures = {incidents = 1, escalated = facts.escalated, to_human = facts.to_human,
    failed = facts.failed, capped = facts.capped, strong_missed = facts.strong_missed}
  add_quality(measures, facts)
  if facts.ms then
    measures['ms:' .. bucket(facts.ms)] = 1
  end
  local shares = {[facts.service .. '|incidents'] = 1}
  if facts.risk then
    shares['risk|' .. facts.risk .. '|' .. facts.route] = 1
  end
  for measure, amount in pairs(measures) do
    shares['route|' .. facts.route .. '|' .. measure] = amount
  end
  if facts.variant then
    measures['nano:' .. bucket(facts.usage.cost_nano)] = 1
    for _, given in ipairs({measures, facts.usage}) do
      for measure, amount in pairs(given) do
        shares['variant|' .. facts.variant .. '|' .. measure] = amount
      end
    end
  end
  return shares
end

local function read_tally(id)
  local stored = redis.call('HGET', incident_key(id), 'tally')
  return stored and cjson.decode(stored)
end

-- Stores `facts` with the latest feedback and outcome, and applies `amounts` and what has changed.
local function retally(id, facts, amounts)
  local stored = redis.call('HMGET', incident_key(id), 'created_at', 'feedback', 'outcome')
  facts.verdict = stored[2] and (cjson.decode(stored[2]).correct and 'right' or 'wrong') or nil
  local outcome = stored[3] and cjson.decode(stored[3])
  facts.outcome = outcome and (outcome.blamed == facts.blamed and outcome.verdict or 'unclear') or nil
  local before = read_tally(id)
  for name, amount in pairs(shares_of(facts)) do
    amounts[name] = amount
  end
  for name, amount in pairs(before and shares_of(before) or {}) do
    amounts[name] = (amounts[name] or 0) - amount
  end
  roll_up(tonumber(stored[1]), amounts)
  redis.call('HSET', incident_key(id), 'tally', cjson.encode(facts))
end

-- An incident that has not been counted yet brings its feedback and outcome with it when it is.
local function recount(id)
  local facts = read_tally(id)
  if facts then
    retally(id, facts, {})
  end
end
