#!lua flags=no-writes
for _, name in ipairs(args.commands) do
  local known, allowed = pcall(redis.acl_check_cmd, name, prefix .. 'bodies', '$', '0')
  if not known then
    return 0
  end
end
return 1
