"""Finds by polling what webhooks would have told."""
