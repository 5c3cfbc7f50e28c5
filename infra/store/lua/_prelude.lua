-- Put before every script. Keys are named in keys.py. A claim learns its incident's keys only as
-- it runs, so scripts build keys from the prefix, which rules out Redis Cluster.
local prefix, args = ARGV[1], cjson.decode(ARGV[2])
-- None arrives as false, so an argument that is absent has been misspelt or forgotten.
setmetatable(args, {__index = function(_, name)
  error({err = 'ERR the script was given no argument ' .. name})
end})
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function incident_key(id, part)
  return prefix .. 'incident:' .. id .. (part and ':' .. part or '')
end

local function tell_readers(id)
  redis.call('PUBLISH', prefix .. 'events', id)
end

-- The first line of every script that a run calls. The worker's name is compared too: a Redis that
-- lost its last writes can give one number out twice.
local function check_fence()
  local held = redis.call('HMGET', incident_key(args.id), 'fence', 'worker')
  if held[1] ~= tostring(args.fence) or held[2] ~= args.holder then
    error({err = 'LEASELOST the fence has moved'})
  end
end
