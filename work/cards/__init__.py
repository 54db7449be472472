"""Cards: how they are proposed, reviewed and decided."""
