"""The code signals, on the model-labelled traces and on single moves."""

import pytest

from bench import watchdog_score
from bench.watchdog_traces import START, load
from config.load import load as load_settings
from tests.doubles.model import ScriptedModel, call
from tests.world import toml
from watchdog import signals
from watchdog.moves import Move


def ran(command, output="", code=1, seconds=1):
    return Move(1, START, "shell", command, f"{output}\n[exit code {code}]", False, seconds, unsuccessful=code != 0)


def test_the_loops_used_for_tuning_are_caught_and_no_healthy_worker_is_stopped():
    traces = load("tuning")
    loops = [trace for trace in traces if trace.label == "loop"]
    assert sum(map(watchdog_score.is_caught, loops)) >= 0.9 * len(loops) > 0
    healthy = [trace for trace in traces if trace.label == "healthy"]
    assert len(healthy) == 38
    assert [trace.name for trace in healthy if watchdog_score.actions_on(trace) - {"nudge"}] == []


@pytest.mark.parametrize("period", [1, 2, 3, 4])
def test_a_failing_cycle_is_firm(period):
    cycle = [ran(f"make {target}", f"error in {target}.o") for target in "abcd"[:period]]
    assert signals.in_moves(cycle * 2) is None
    assert signals.in_moves(cycle * 4).firm


def test_a_longer_cycle_is_worth_only_a_nudge():
    assert not signals.in_moves([ran(f"cat {name}", name, 0) for name in "abcdef"] * 3).firm


def test_noise_hides_no_loop_but_a_count_that_changes_is_progress():
    assert signals.in_moves([ran("pytest", f"3 failed in 0.{n}s at 0x7f{n}a, 10:00:0{n}") for n in range(6)]).firm
    assert signals.in_moves([ran("pytest", f"{n} failed in 0.1s") for n in range(20)]) is None


def test_an_error_is_the_same_whatever_it_echoes_of_its_call():
    assert ran("cat a/b/c.yaml", "cat: a/b/c.yaml: missing").error == ran("cat d", "cat: d: missing").error
    assert len({ran(f"echo attempt {n}; ./go", f"attempt {n}\nline 8: unset").mark for n in range(12)}) == 1


def test_polling_is_never_firm_but_a_short_sleep_excuses_no_error():
    poll = ran("sleep 1; test -e done")
    assert signals.in_moves([poll] * 29) is None
    assert not signals.in_moves([poll] * 90).firm
    assert signals.in_moves([ran("sleep 1; make", "no makefile")] * 4).firm


def test_the_benchmark_scores_a_model_here_the_scripted_double(tmp_path):
    model = ScriptedModel()
    model.watchdog = lambda prompt: call("verdict", action="nudge", reason="") if "in a row" in prompt.news else "Hm."
    (tmp_path / "spola.toml").write_text(f"models = {toml({'default': model.settings('openai-chat')})}")
    traces = [trace for trace in load("tuning") if trace.name in ("missing-module", "bisects")]
    counts = watchdog_score.score_model(traces, load_settings(home=tmp_path, environ={}).model("watchdog"))
    model.close()
    assert counts == {("loop", "nudge"): 1, ("healthy", "no verdict"): 1}
