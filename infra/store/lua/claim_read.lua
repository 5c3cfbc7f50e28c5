#!lua flags=no-writes
-- Reads a claimed incident again.
--include samples
--include claimed
return claimed(args.id)
