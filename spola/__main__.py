"""The entry point, of the command and of its child processes."""

import sys
from pathlib import Path


def main() -> None:
    private = Path(__file__).parent / "_app"
    if private.is_dir():
        sys.path.insert(0, str(private))

    from spola.cli.app import run

    run()


if __name__ == "__main__":
    main()
