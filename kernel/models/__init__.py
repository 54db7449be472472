"""Calls to models: one adapter for each API, and the retries, fallbacks and prices that they share."""
