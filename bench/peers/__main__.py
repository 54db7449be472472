"""Spola beside nanobot and hermes, in interleaved rounds against one stub model (a test double)."""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

from bench.peers import install, isolation, table
from bench.peers.rounds import PRODUCTS, Plan, Record, measure, save
from bench.peers.rows import ROWS
from config.errors import SpolaError
from config.process import paths, programs


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.peers", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--products", nargs="+", choices=PRODUCTS, default=list(PRODUCTS))
    parser.add_argument("--rounds", type=count, default=3)
    parser.add_argument("--warm-up", type=count, default=2, metavar="TASKS", help="untimed, after each start")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every sample here")
    parser.add_argument(
        "--cache", type=Path, default=paths.cache_folder() / "peers", help="where the peers are installed"
    )
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)  # Given to the isolated process.
    options = parser.parse_args()
    if options.json and (options.json.is_dir() or not os.access(options.json.parent, os.W_OK)):
        parser.error(f"cannot write {options.json}")
    return options


def prepare_and_isolate(plan: Plan) -> int:
    """Every download happens here, while there is still a network."""
    for name in plan.products:
        if name == "spola":
            programs.server("postgres")
            programs.bubblewrap()
        else:
            install.install(plan.cache, name)
    with tempfile.TemporaryDirectory(prefix="peers-") as scratch:
        return isolation.run_isolated([sys.executable, "-m", "bench.peers", *sys.argv[1:], "--scratch", scratch])


def run(plan: Plan, scratch: Path, file: Path | None) -> None:
    """After a failure, it still gives what was measured before it."""
    isolation.require_isolation()
    records: list[Record] = []
    try:
        for record in measure(plan, scratch):
            records.append(record)
    finally:
        if records:
            loads = [record.load for record in records]
            setting = f"{os.cpu_count()} cores, load {min(loads):.1f} to {max(loads):.1f}"
            print(f"Medians of {records[-1].round} round(s); {setting}. The model is a stub (a test double).\n")
            print(table.markdown({name: [r.sample for r in records if r.product == name] for name in plan.products}))
            if file:
                save(file, plan, records)


def main() -> None:
    options = parse()
    products = [name for name in PRODUCTS if name in options.products]
    plan = Plan(products, options.rows, options.rounds, options.warm_up, options.cache.resolve())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        if options.scratch is None:
            sys.exit(prepare_and_isolate(plan))
        run(plan, options.scratch, options.json)
    except SpolaError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
