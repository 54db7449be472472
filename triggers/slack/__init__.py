"""Slack as a source."""
