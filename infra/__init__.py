"""Settings, Redis, checkpoints, outside clients and local servers."""
