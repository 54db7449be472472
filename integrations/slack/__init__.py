"""Calls to Slack, and its markup."""
