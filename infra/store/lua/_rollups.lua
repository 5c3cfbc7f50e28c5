-- Adds to the roll-ups, which rollups.py describes.

-- Minutes in a span, and days for which it is kept; as in periods.py.
local SPANS = {{1, 2}, {60, 35}, {1440}, {23040}}
local MOST_SERVICES = 100

local function span_key(minutes, at)
  return prefix .. 'rollup:' .. minutes .. ':' .. math.floor(at / (minutes * 60000))
end

-- Adds `amounts`, by field, to every span that holds the moment `at`.
local function roll_up(at, amounts)
  redis.call('ZADD', prefix .. 'rollup:first', 'LT', math.floor(at / 86400000), 'day')
  for _, span in ipairs(SPANS) do
    local key, length = span_key(span[1], at), span[1] * 60000
    for name, amount in pairs(amounts) do
      if amount ~= 0 then
        redis.call('HINCRBY', key, name, amount)
      end
    end
    if span[2] then
      redis.call('PEXPIREAT', key, at - at % length + length + span[2] * 86400000)
    end
  end
end

-- A label can take any number of values, so each longest span names only so many services.
local function service_row(service, at)
  if type(service) ~= 'string' then
    return 'service|(none)'
  end
  local named = span_key(SPANS[#SPANS][1], at) .. ':services'
  if redis.call('SISMEMBER', named, service) == 0 then
    if redis.call('SCARD', named) >= MOST_SERVICES then
      return 'service|(other)'
    end
    redis.call('SADD', named, service)
  end
  return 'service|' .. service
end

local function add_metric(name, amount)
  redis.call('HINCRBY', prefix .. 'metrics', name, amount)
end

-- Counts a settled call. `totals` is what it added to its incident; a rejected call has none.
local function roll_up_call(entry, totals, replayed)
  local model = entry.tier .. '|' .. entry.model
  local labels = table.concat({replayed and 'replay' or 'live', entry.route, model}, '|')
  add_metric('calls|' .. entry.state .. '|' .. labels, 1)
  if not totals then
    return
  end
  for _, measure in ipairs({'input_tokens', 'output_tokens', 'cost_nano', 'unpriced_calls'}) do
    add_metric(measure .. '|' .. labels, totals[measure])
  end

  local rows = replayed and {'replays|all'} or {
    'route|' .. entry.route, 'model|' .. model, 'node|' .. entry.node,
    service_row(entry.service, entry.at),
  }
  local amounts = {}
  for _, row in ipairs(rows) do
    for measure, amount in pairs(totals) do
      amounts[row .. '|' .. measure] = amount
    end
    amounts[row .. '|unmetered_calls'] = entry.input_tokens and 0 or 1
  end
  roll_up(entry.at, amounts)
end
