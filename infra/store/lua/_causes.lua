-- The keys of confirmed causes, which causes.py lists.
local function cause_key(id)
  return prefix .. 'cause:' .. id
end

local function term_key(term)
  return prefix .. 'causes:' .. term
end

local function indexes(terms)
  local keys = {prefix .. 'causes'}
  for _, term in ipairs(terms) do
    keys[#keys + 1] = term_key(term)
  end
  return keys
end

local function forget(id)
  local terms = redis.call('HGET', cause_key(id), 'terms')
  for _, index in ipairs(indexes(terms and cjson.decode(terms) or {})) do
    redis.call('ZREM', index, id)
  end
  return redis.call('DEL', cause_key(id))
end
