-- The keys of one destination's outbox, which outbox.py lists.
local due = prefix .. 'outbox:due:' .. args.destination
local claims = prefix .. 'outbox:claims:' .. args.destination
local pace = prefix .. 'outbox:pace:' .. args.destination

-- An incident's entries for this destination, and whether any of them is still owed.
local function entries_of(id)
  local entries, owed = {}, false
  for _, stored in ipairs(redis.call('HVALS', incident_key(id, 'deliveries'))) do
    local delivery = cjson.decode(stored).delivery
    if delivery.destination == args.destination then
      entries[#entries + 1] = stored
      owed = owed or delivery.status == 'pending'
    end
  end
  return entries, owed
end

local function leader_key(id)
  return incident_key(redis.call('HGET', incident_key(id), 'part_of') or id)
end

-- What the destination has heard of an outage is kept with its lead: the gravest severity and lane.
local GRAVITIES = {'severity', 'lane'}

local function told_field(gravity)
  return 'told:' .. gravity .. ':' .. args.destination
end

local function holds(id)
  return redis.call('HGET', claims, id) == tostring(args.fence)
end

local function paced(name)
  return tonumber(redis.call('HGET', pace, name)) or 0
end
