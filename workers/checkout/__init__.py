"""A Worker's clone of its space: making it, checkpointing it, and checking what leaves it."""
