"""One reader per alert sender. `Senders` finds the right one, and `drafts` is their interface."""
