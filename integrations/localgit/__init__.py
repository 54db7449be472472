"""Repositories on this machine."""
