"""Judges whether work is really advancing. It depends on neither the Router nor Redis."""
