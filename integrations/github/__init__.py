"""Calls to GitHub."""
