"""Delegating work to remote agents over A2A."""
