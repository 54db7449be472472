"""The agent loop that every role uses, with its compaction and its calls to models."""
