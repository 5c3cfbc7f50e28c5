"""Reading log text: events, levels, stack traces and what they complain of. No source."""
