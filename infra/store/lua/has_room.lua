#!lua
-- With no allow-oom flag, a full Redis refuses this before it runs, even where INFO is barred.
return 1
