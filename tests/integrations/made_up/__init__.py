"""A chat and a forge that do not exist. Each folder is all that a new vendor needs."""
