"""One module for each section: what its pages read, and the use cases that their forms call."""
