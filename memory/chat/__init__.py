"""Finds the earlier messages of a channel that a chat message answers or continues."""
