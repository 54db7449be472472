"""Queries for facts, initiatives and prompts."""
