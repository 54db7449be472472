"""Asking for work, steering it and reading its history."""
