"""GitHub's payloads as events."""
