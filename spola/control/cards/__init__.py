"""Deciding cards, with one handler for each kind."""
