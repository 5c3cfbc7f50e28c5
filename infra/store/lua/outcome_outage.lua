#!lua flags=no-writes
-- What the firing alerts of the other incidents in an outage are about. '' stands for nothing known.
--include incidents
local leader, things = field(args.id, 'part_of') or args.id, {}
for _, other in ipairs({leader, unpack(redis.call('ZRANGE', incident_key(leader, 'members'), 0, -1))}) do
  if other ~= args.id and count(other, 'firing') > 0 then
    -- Two are enough to show that they are not all about one thing.
    local own = redis.call('ZRANGE', incident_key(other, 'things'), 0, 1)
    things[#things + 1] = own[1] or ''
    things[#things + 1] = own[2]
  end
end
return things
