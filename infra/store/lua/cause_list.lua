#!lua flags=no-writes
-- A page of causes, latest first, and the time of its last. Causes confirmed in one millisecond
-- stay on one page, since the time is the cursor.
--include causes
local index, oldest = prefix .. 'causes', now - args.keep
local newest = args.before and '(' .. args.before or '+inf'
local last = redis.call('ZRANGE', index, newest, oldest, 'BYSCORE', 'REV',
  'LIMIT', args.limit - 1, 2, 'WITHSCORES')
local cursor = last[3] and last[2] or false

local found = {}
for _, id in ipairs(redis.call('ZRANGE', index, newest, cursor or oldest, 'BYSCORE', 'REV')) do
  found[#found + 1] = redis.call('HGET', cause_key(id), 'cause') or nil
end
return {found, cursor}
