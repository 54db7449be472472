"""From a mail's bytes to its event: who wrote it, what is new in it, and its files."""
