#!lua flags=no-writes
-- Whether the server knows all these commands. The check raises for an unknown one, and needs no
-- right to list modules.
for _, name in ipairs(args.commands) do
  if not pcall(redis.acl_check_cmd, name, prefix .. 'bodies', '$', '0') then
    return 0
  end
end
return 1
