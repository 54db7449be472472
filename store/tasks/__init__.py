"""Queries for sessions, Workers and background jobs."""
