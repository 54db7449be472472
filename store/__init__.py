"""PostgreSQL, the Redis queue and the git mirrors."""
