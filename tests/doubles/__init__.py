"""Test doubles: loopback servers that stand in for outside services."""
