"""Experiences: skins over the same data, each defined by one file."""
