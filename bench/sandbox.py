"""What a bubblewrap sandbox costs: its start, a command, a file, its end, and its memory."""

import argparse
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import psutil

from config.load import load
from config.process import programs
from workers.sandbox.host import Host


def _below():
    return psutil.Process().children(recursive=True)


def _processor_time(processes):
    """The scheduler's own count, in nanoseconds: the usual one moves in steps of 10 ms."""
    files = (file for process in processes for file in Path(f"/proc/{process.pid}/task").glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def _round(host, folder, samples):
    def timed(name, act):
        wall, ours = time.perf_counter(), time.process_time()
        result = act()
        samples[f"{name}, ms"].append((time.perf_counter() - wall) * 1000)
        samples[f"{name}, the daemon's processor ms"].append((time.process_time() - ours) * 1000)
        return result

    sandbox = timed("start", lambda: host.open(folder, "default", None, threading.Event()))
    samples["start, the sandbox's processor ms"].append(_processor_time(_below()) * 1000)
    for _ in range(10):
        timed("run `true`", lambda: sandbox.run("true"))
        timed("write 100 KB", lambda: sandbox.write("file", bytes(100_000)))
        timed("read 100 KB", lambda: list(sandbox.read("file", 2**20)))
    samples["private memory, MB"].append(sum(process.memory_full_info().uss for process in _below()) / 2**20)
    timed("end", sandbox.close)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.sandbox", description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds, samples = parser.parse_args().rounds, defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        host = Host(load(home=Path(scratch), environ={}), programs.bubblewrap())
        for number in range(rounds):
            _round(host, Path(scratch, str(number)), samples)
    print(f"Medians of {rounds} sandboxes; load {psutil.getloadavg()[0]:.1f}")
    for name, values in samples.items():
        print(f"{statistics.median(values):8.2f}  {name}")


if __name__ == "__main__":
    main()
