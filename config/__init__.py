"""Typed settings, loaded once."""
