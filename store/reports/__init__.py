"""Read-only queries for the CLI, the console and metrics."""
