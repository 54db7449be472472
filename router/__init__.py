"""The code policy, and the session that talks to people and dispatches."""
