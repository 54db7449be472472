"""Where a Worker's commands run."""
