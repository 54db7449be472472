"""Commands about what Spola knows: facts, initiatives, prompts and agents."""
