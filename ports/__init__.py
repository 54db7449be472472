"""The typed events and actions, and the Protocols that integrations implement."""
