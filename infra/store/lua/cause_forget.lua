#!lua flags=allow-oom
--include causes
return forget(args.id)
