"""What the nodes of a cluster share through Redis. None of it is imported without REDIS_URL."""
