"""What the services' databases are doing: locks, connections, replication and memory."""
