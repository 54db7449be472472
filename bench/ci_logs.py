"""How many labelled signals an excerpt holds, and what a 40 MB log costs."""

import io
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from triggers.log_excerpt import LIMIT, excerpt

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data" / "ci-logs"
SIZE = 40_000_000
ASSERTION = "AssertionError: the total is 41, not 42"
# VmHWM is the child's own peak. getrusage would report its parent's, if that were higher.
CHILD = """
import sys
from triggers import log_excerpt as excerpt
with open(sys.argv[1], "rb") as log:
    print(excerpt.excerpt(log) if sys.argv[2] == "excerpt" else excerpt.cleaned(log, 1_000_000))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def plain(log: Path) -> str:
    """Cleaned apart from the product, so that a fault in its cleaning cannot shrink what is expected."""
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", log.read_text("utf-8-sig"))
    return re.sub(r"(?m)^\d{4}-\S+Z ", "", text)


def signals(log: Path, importance: str = "critical", key: str = "value") -> list[str]:
    labels = json.loads(log.with_suffix(".ground_truth.json").read_text())["required_signals"]
    text = plain(log)
    return [label[key] for label in labels if label["importance"] == importance and key in label and label[key] in text]


def words(chance: random.Random, count: int) -> str:
    return " ".join("".join(chance.choices("ghijklmnopqrstuvwxyz", k=6)) for _ in range(count))


NOISES: dict[str, Callable[[random.Random, int], str]] = {
    "passing tests": lambda chance, n: f"tests/test_{n % 97}.py::test_case_{n} \x1b[32mPASSED\x1b[0m",
    "every line an error": lambda chance, n: f"\x1b[31mERROR\x1b[0m worker {n}: failed to connect, error {n % 7}",
    "every line another error": lambda chance, n: f"error: {words(chance, 2)} failed, exception in {words(chance, 1)}",
}


def write_huge(path: Path, noise: Callable[[random.Random, int], str], size: int = SIZE) -> None:
    """Colour codes, one line of a twentieth of the size, and the real assertion in the middle."""
    chance, stamp = random.Random(0), "2026-01-01T00:00:00.0000000Z "
    with path.open("wb") as log:
        for until, line in ((size // 4, "x" * (size // 20)), (size // 2, ASSERTION), (size, "##[error]exit code 1")):
            while log.tell() < until:
                log.write(f"{stamp}{noise(chance, log.tell())}\n".encode())
            log.write(f"{stamp}{line}\n".encode())


def quality() -> None:
    logs = sorted(DATA.glob("*.log"))
    if not logs:
        print("the public sample data is not beside this checkout, in ../shared/data/ci-logs")
        return
    excerpts = {log: excerpt(io.BytesIO(log.read_bytes())) for log in logs}
    for title, importance, key in (
        ("critical signals", "critical", "value"),
        ("files of critical locations", "critical", "file"),
        ("important signals", "important", "value"),
    ):
        wanted = [(log, signal) for log in logs for signal in signals(log, importance, key)]
        missed = [(log, signal) for log, signal in wanted if signal not in excerpts[log]]
        tail = sum(signal in plain(log)[-LIMIT:] for log, signal in wanted)
        print(f"{title}: {len(wanted) - len(missed)} of {len(wanted)} (the last {LIMIT} characters hold {tail})")
        for log, signal in missed:
            print(f"  missed in {log.name}: {signal}")


def cost() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "huge.log"
        for name, noise in NOISES.items():
            write_huge(path, noise)
            for function in ("excerpt", "cleaned"):
                started = time.perf_counter()
                output = subprocess.check_output([sys.executable, "-c", CHILD, path, function], cwd=ROOT, text=True)
                seconds, peak = time.perf_counter() - started, int(output.split()[-1]) / 1000
                held = "holds" if ASSERTION in output else "MISSES"
                print(f"40 MB, {name}, {function}: {seconds:.2f} s, {peak:.0f} MB, {held} the assertion")


if __name__ == "__main__":
    quality()
    cost()
