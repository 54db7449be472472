"""What a session is shown of the past, and what it can recall."""
