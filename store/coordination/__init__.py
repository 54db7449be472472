"""How processes find due work and show that they are alive: the Redis queue, the sweep, leases and heartbeats."""
