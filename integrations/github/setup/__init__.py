"""GitHub in `spola init` and `spola doctor`."""
