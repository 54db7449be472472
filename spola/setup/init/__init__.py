"""`spola init`."""
