"""What Spola did with an event, or would do with it."""
