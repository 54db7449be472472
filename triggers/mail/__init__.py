"""Email as a source of Triggers."""
