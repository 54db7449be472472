"""The OAuth authorization server, on the SDK's handlers."""
