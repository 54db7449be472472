"""Sessions that each do one task in a sandbox."""
