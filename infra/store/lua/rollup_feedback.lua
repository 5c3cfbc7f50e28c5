#!lua flags=allow-oom
--include tally
recount(args.id)
