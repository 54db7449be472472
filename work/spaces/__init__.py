"""Spaces: who may work in them, and how work is published there."""
