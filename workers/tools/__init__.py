"""The tools that a Worker calls."""
