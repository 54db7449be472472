"""A Worker's life, from its request to its outcome."""
