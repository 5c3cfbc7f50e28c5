#!lua
-- Begins a replay, or renews its hold. Returns nil while another replay has the hold.
--include ledger
local current = redis.call('HMGET', replay, 'id', 'held_until')
if current[1] ~= args.replay then
  if current[1] and tonumber(current[2]) > now then
    return nil
  end
  for _, stored in ipairs(redis.call('HVALS', ledger)) do
    settle(cjson.decode(stored), {state = 'lost'})
  end
  redis.call('DEL', replay, account, ledger)
  redis.call('HSET', replay, 'id', args.replay, 'cap_nano', args.cap)
end
redis.call('HSET', replay, 'held_until', now + args.millis)
return 1
