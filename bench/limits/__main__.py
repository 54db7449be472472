"""`python -m bench.limits [ROW]… [--json FILE]` prints each figure beside its target."""

import argparse
import json
import os
import signal
import sys
import time
from dataclasses import asdict
from pathlib import Path

from bench.limits import growth, idle, memory, webhooks, workers
from bench.limits.figures import Figure, table

ROWS = {"webhooks": webhooks, "memory": memory, "workers": workers, "idle": idle, "growth": growth}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.limits", description="Measures Spola's limits and growth.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(sorted(unknown))}; the rows are {', '.join(ROWS)}")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the daemons are ended too.
    machine = {"cores": os.cpu_count(), "load": round(os.getloadavg()[0], 1), "model": "scripted (a test double)"}
    found: dict[str, list[Figure]] = {}
    try:
        for name in arguments.rows or ROWS:
            began = time.monotonic()
            found[name] = ROWS[name].measure()
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    finally:  # A row that fails does not cost the earlier ones.
        print(f"{machine['cores']} cores, load {machine['load']} at the start. The model is {machine['model']}.\n")
        print(table([figure for figures in found.values() for figure in figures]))
        if arguments.json:
            rows = {name: [asdict(item) | {"holds": item.holds} for item in figures] for name, figures in found.items()}
            arguments.json.write_text(json.dumps(machine | {"rows": rows}, indent=2) + "\n")


if __name__ == "__main__":
    main()
