"""The agent loop that every role uses."""
