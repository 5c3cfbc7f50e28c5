-- Needs _incidents.
local function is_outdated(id)
  return field(id, 'format') and count(id, 'format') < args.format
end

-- Differs once a run has written anything, or the checkpoints have been shed.
local function mark_of(id)
  return count(id, 'fence') .. ':' .. count(id, 'write') .. ':'
    .. redis.call('LLEN', incident_key(id, 'journal'))
end
