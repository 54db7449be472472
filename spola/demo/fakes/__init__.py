"""What the demo plays in place of other people's services. Each is a loopback server that the real daemon calls."""
