"""Excerpts of CI logs."""
