"""Spola's limits, and how it stands growth. The model is scripted, and Slack and GitHub are loopback doubles."""
