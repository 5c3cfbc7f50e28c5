#!lua flags=allow-oom
-- Frees memory by dropping the checkpoints of the incidents that ended first. Returns how many.
--include incidents
local from = redis.call('HGET', prefix .. 'meta', 'shed_up_to') or 0
local oldest = redis.call('ZRANGE', prefix .. 'ended', '(' .. from, '+inf', 'BYSCORE',
  'LIMIT', 0, args.most, 'WITHSCORES')
for at = 1, #oldest, 2 do
  redis.call('DEL', incident_key(oldest[at], 'journal')) -- at once, unlike UNLINK
  drop_checkpoints(oldest[at])
  redis.call('HSET', prefix .. 'meta', 'shed_up_to', oldest[at + 1])
end
return #oldest / 2
