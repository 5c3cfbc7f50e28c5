#!lua flags=allow-oom
-- Puts off the looks that are under way, but does not bring back one that has ended.
for _, id in ipairs(args.ids) do
  redis.call('ZADD', prefix .. 'outcomes', 'XX', 'GT', now + args.lease, id)
end
