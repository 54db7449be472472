"""Erasure and retention: what is removed, and from where."""
