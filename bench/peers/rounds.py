"""Interleaved rounds. In each, every product starts afresh and has the machine to itself."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import psutil

from bench.peers import install, rows
from bench.peers.hermes import Hermes
from bench.peers.nanobot import Nanobot
from bench.peers.product import Product
from bench.peers.rows import WARM_ROWS, Sample
from bench.peers.spola import Spola
from bench.peers.stub import Stub

PRODUCTS: dict[str, type[Product]] = {"spola": Spola, "nanobot": Nanobot, "hermes": Hermes}


@dataclass(frozen=True)
class Plan:
    products: Sequence[str]
    rows: Sequence[str]
    rounds: int
    warm_up: int
    cache: Path


@dataclass(frozen=True)
class Record:
    product: str
    round: int
    load: float
    sample: Sample


def measure(plan: Plan, scratch: Path) -> Iterator[Record]:
    """A product that did not resume is not waited for again."""
    plans = dict.fromkeys(plan.products, plan)
    for number in range(plan.rounds):
        shift = number % len(plan.products)
        for name in (*plan.products[shift:], *plan.products[:shift]):
            began = time.monotonic()
            for sample in _stint(plans[name], name, scratch / f"{name}-{number}"):
                if sample.figure == "resume" and sample.shortfall:
                    plans[name] = replace(plan, rows=[row for row in plan.rows if row != "resume"])
                yield Record(name, number + 1, os.getloadavg()[0], sample)
            print(f"round {number + 1}: {name} took {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)


def _stint(plan: Plan, name: str, folder: Path) -> Iterator[Sample]:
    warm = [row for key, row in WARM_ROWS.items() if key in plan.rows]
    if warm or "bytes" in plan.rows:
        with _started(plan, name, folder) as product:
            sizes = list(rows.request_bytes(product))  # Its task is also the first of the warm-up.
            yield from sizes if "bytes" in plan.rows else ()
            rows.warm_up(product, plan.warm_up - 1 if warm else 0)
            for row in warm:
                yield from row(product)
    if "resume" in plan.rows:
        # With no other chat: hermes takes up every recent one again, and the task would wait behind them.
        with _started(plan, name, folder.with_suffix(".killed")) as product:
            yield from rows.resumption(product)


@contextmanager
def _started(plan: Plan, name: str, folder: Path) -> Iterator[Product]:
    folder.mkdir()
    installed = Path(sys.prefix) if name == "spola" else install.environment(plan.cache, name)
    with closing(Stub()) as stub, closing(PRODUCTS[name](folder, installed, stub)) as product:
        product.launch()
        product.expect(product.connect, "its start", every=0.1)
        yield product


def save(file: Path, plan: Plan, records: Sequence[Record]) -> None:
    describe = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, capture_output=True, text=True).stdout.strip()
    versions = {"spola": f"{version('spola')} {commit}".strip(), **install.REQUIREMENTS}
    processors = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    result = {
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "model": "a stub (a test double)",
        "versions": {name: versions[name] for name in plan.products},
        "machine": {
            "processor": processors[0].partition(": ")[2] if processors else platform.machine(),
            "cores": os.cpu_count(),
            "memory": psutil.virtual_memory().total,
            "system": platform.platform(),
            "python": platform.python_version(),
        },
        "load": os.getloadavg(),
        "warm_up": plan.warm_up,
        "samples": [{"product": r.product, "round": r.round, "load": r.load, **asdict(r.sample)} for r in records],
    }
    file.write_text(json.dumps(result, indent=1) + "\n")
