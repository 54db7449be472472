"""The host's git repositories."""
