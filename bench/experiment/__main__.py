"""Runs the arms, and prints their figures. With no --config the model is a scripted test double."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from bench.experiment import single, two_tiers, wire, workload
from bench.experiment.script import scripted
from config.load import load

ARMS = {
    "two-tiers": partial(two_tiers.run, pass_through=True),
    "no-pass-through": partial(two_tiers.run, pass_through=False),
    "delegating-session": partial(single.run, delegating=True),
    "neutral-session": partial(single.run, delegating=False),  # Whether to delegate is a real model's to judge.
}


def once(arm: str, seed: int, speed: float, config: Path | None) -> dict[str, Any]:
    model = wire.Relay(load(config)) if config else scripted(speed)
    models = (
        model.models if config else {"default": model.settings("openai-chat") | {"price": {"input": 1, "output": 2}}}
    )
    try:
        with tempfile.TemporaryDirectory() as folder:
            score = ARMS[arm](Path(folder), models, workload.stream(seed), speed)
    finally:
        model.close()
    if model.violations:
        raise SystemExit(f"the model's server found faults: {model.violations[:3]}")
    tokens = {role: asdict(count) for role, count in wire.counted(model.log).items()}
    return asdict(score) | {"arm": arm, "seed": seed, "tokens": tokens, "load": os.getloadavg()[0]}


def spread(values: Sequence[float], unit: float) -> str:
    if len(values) < 2:
        return "none"
    return f"{statistics.median(values) / unit:.1f} / {statistics.quantiles(values, n=20, method='inclusive')[-1] / unit:.1f}"


def figures(runs: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Times over all runs together; counts for one run, on average."""

    def mean(key: str, *roles: str) -> float:
        return sum(
            count[key] for run in runs for role, count in run["tokens"].items() if role in roles or not roles
        ) / len(runs)

    finish, agents = [value for run in runs for value in run["finish"]], ("router", "worker", "session")
    cached, fresh = mean("cached", *agents), mean("fresh", *agents)
    roles = sorted({role for run in runs for role in run["tokens"]})
    return {
        "First answer, p50 / p95, s": spread([value for run in runs for value in run["first_answer"]], 1),
        "Finish, p50 / p95, min": spread(finish, 60),
        "Finish over the task's own time, p50 / p95, %": spread(finish, workload.OWN_SECONDS / 100),
        "Requests missed, in all": str(sum(run["missed"] for run in runs)),
        "Unwanted replies, in all": str(sum(run["unwanted"] for run in runs)),
        "Calls of the Router, or the session": f"{mean('calls', 'router', 'session'):.0f}",
        "Their and the Workers' input in a prefix already sent": f"{cached / (cached + fresh):.1%}",
        "All input tokens, cached / not, thousands": f"{mean('cached') / 1000:,.0f} / {mean('fresh') / 1000:,.0f}",
    } | {f"… {role}": f"{mean('cached', role) / 1000:,.0f} / {mean('fresh', role) / 1000:,.0f}" for role in roles}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.experiment", description=__doc__)
    parser.add_argument("--config", type=Path, help="settings that name a real model, which is then paid for")
    parser.add_argument(
        "--arm", action="append", choices=list(ARMS), help="repeatable; by default all that the model allows"
    )
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--speed", type=float, help="how much faster time runs: by default 50, and 1 with a real model")
    parser.add_argument("--json", type=Path, help="where to write every run")
    given = parser.parse_args()
    arms, speed = given.arm or list(ARMS)[: None if given.config else -1], given.speed or (1 if given.config else 50)
    if "neutral-session" in arms and not given.config:
        parser.error("neutral-session needs a real model; name one with --config")
    runs = []
    for seed in range(1, given.runs + 1):
        for arm in arms:
            runs.append(once(arm, seed, speed, given.config))
            print(
                f"{arm}, seed {seed}: finish {spread(runs[-1]['finish'], 60)} min, load {runs[-1]['load']:.1f}",
                file=sys.stderr,
            )
    if given.json:
        given.json.write_text(json.dumps(runs, indent=1))
    columns = [figures([run for run in runs if run["arm"] == arm]) for arm in arms]
    print(
        f"The model of {given.config}."
        if given.config
        else "A scripted model: this measures the machinery, not a model."
    )
    print(f"\n| | {' | '.join(arms)} |\n|{'---|' * (len(arms) + 1)}")
    for row in dict.fromkeys(row for column in columns for row in column):
        print(f"| {row} | {' | '.join(column.get(row, '') for column in columns)} |")


if __name__ == "__main__":
    main()
