"""Trying a policy or a prompt on past messages."""
