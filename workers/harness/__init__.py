"""The loops that can drive a Worker."""
