"""Delivery of the outbox, with the guards that hold for every vendor."""
