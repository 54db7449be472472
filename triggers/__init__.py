"""One module or folder for each source of Triggers."""
