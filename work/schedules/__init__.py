"""Schedules and subscriptions: when they are due, and which events they are about."""
