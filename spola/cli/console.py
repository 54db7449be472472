"""`spola console`"""


def console() -> None:
    """Print a one-time link that signs in to the console."""
