"""Agents and their catalogues."""
