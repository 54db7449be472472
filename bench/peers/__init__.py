"""Spola beside the products that a team would pick instead."""
