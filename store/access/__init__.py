"""Queries for members and their credentials."""
