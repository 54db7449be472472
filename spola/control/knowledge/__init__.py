"""Facts, initiatives, prompts and agents."""
