"""One folder for each vendor or protocol. Nothing outside this package names a vendor."""
