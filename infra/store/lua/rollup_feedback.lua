#!lua flags=allow-oom
-- An incident that has not been counted yet brings its feedback with it when it is.
--include tally
local facts = read_tally(args.id)
if facts then
  retally(args.id, facts, {})
end
