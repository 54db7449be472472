"""The memory: facts, initiatives and prompts."""
