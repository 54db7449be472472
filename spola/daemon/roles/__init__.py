"""The daemon's four roles, and the threads and servers that run inside them."""
