"""HTML as the text that its reader sees, for the integrations that meet it."""
