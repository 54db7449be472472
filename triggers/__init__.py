"""Intake for every source, and the sources of Spola's own: its fronts, generic hooks and the scheduler."""
