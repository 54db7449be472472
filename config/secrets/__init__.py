"""Secrets: where they are kept, and how they are kept out of logs, posts and commits."""
