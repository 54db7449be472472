"""Commands for operators: the daemon, its data and access to it."""
