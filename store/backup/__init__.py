"""Backups: their file format, and copying rows and repositories to and from it."""
