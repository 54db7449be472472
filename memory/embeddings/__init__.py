"""Turns texts into vectors, with a local model or an endpoint."""
