"""Wiring, the supervisor and the embedded servers."""
