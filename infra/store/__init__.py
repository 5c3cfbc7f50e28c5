"""Everything kept in Redis. The key map is in `keys`."""
