"""Queries for Triggers, their threads, and what listens for them."""
