"""Two tiers beside one session, on one seeded stream of messages."""
