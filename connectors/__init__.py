"""Calls out to other services, and delivery of the outbox."""
