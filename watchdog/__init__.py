"""Checks on the system that depend on neither the Router nor Redis."""
