import io
import random
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import ci_logs
from tests.triggers.failing_logs import FAILURES, SYSTEMS
from triggers.log_excerpt import GAP, cleaned, excerpt

CHATTER = (
    "tests/test_errors.py::test_{0}_fails PASSED",
    "warning: {0} is deprecated",
    "   Compiling {0}-error v0.1.{1}",
    "INFO {0} took {1} ms, 0 errors",
    "copying lib/{0}/exceptions.py -> build/{0}",
    "{0} {1}",
    "ERROR pool-{1}: connection reset, retrying",
)


@cache
def chatter(count, seed=0):
    chance = random.Random(seed)
    return "\n".join(chance.choice(CHATTER).format(ci_logs.words(chance, 1), number) for number in range(count))


def log(*parts, encoding="utf-8"):
    return io.BytesIO("\n".join(parts).encode(encoding))


@pytest.mark.parametrize("noise", ci_logs.NOISES)
def test_g6_a_huge_log_gives_a_capped_excerpt_around_its_assertion(tmp_path, noise):
    path = tmp_path / "huge.log"
    ci_logs.write_huge(path, ci_logs.NOISES[noise], 40_000_000 if noise == "passing tests" else 3_000_000)
    with path.open("rb") as source:
        found = excerpt(source)
    assert ci_logs.ASSERTION in found.splitlines()
    assert len(found) <= 4000
    assert "\x1b" not in found and "2026-01-01" not in found


@pytest.mark.parametrize("padding", [0, 20_000])
def test_the_public_logs_keep_their_critical_signals(shared, padding):
    """Padded, each is too long to be read whole."""
    held, before = [], chatter(padding).encode() + b"\n"
    for path in sorted((shared / "ci-logs").glob("*.log")):
        found = excerpt(io.BytesIO(before + path.read_bytes()))
        assert len(found) <= 4000
        held += [signal in found for signal in ci_logs.signals(path)]
    assert len(held) == 24
    assert sum(held) >= 22


@pytest.mark.parametrize(("system", "lines"), [*((system, 300) for system in SYSTEMS), ("none", 9000)])
@pytest.mark.parametrize("tool", FAILURES)
def test_a_failure_is_found_amid_chatter(tool, system, lines):
    (failure, signals), (opening, closing) = FAILURES[tool], SYSTEMS[system]
    found = excerpt(log(opening, chatter(lines), failure, chatter(lines, seed=1), closing))
    assert [signal for signal in signals if signal not in found] == []


@pytest.fixture(scope="module")
def flood():
    chance = random.Random(0)
    return [ci_logs.NOISES["every line another error"](chance, number) for number in range(12_000)]


@pytest.mark.parametrize("tool", FAILURES)
def test_a_failure_is_found_where_every_line_is_another_error(tool, flood):
    failure, signals = FAILURES[tool]
    found = excerpt(log(*flood[:6000], failure, *flood[6000:]))
    assert [signal for signal in signals if signal not in found] == []


def test_errors_in_a_step_that_passed_yield_to_the_step_that_failed():
    expected = [f"ValueError: {ci_logs.words(random.Random(number), 8)}" for number in range(200)]
    opening, closing = SYSTEMS["github"]
    found = excerpt(log("##[group]Run pytest\n##[endgroup]", *expected, opening, "the lock file is stale", closing))
    assert "##[group]Run make ci" in found and "the lock file is stale" in found


def test_many_failures_show_the_first_in_full_and_the_count():
    failure = FAILURES["jest"][0].rpartition("\n")[0]
    failures = [failure.replace("discount", ci_logs.words(random.Random(number), 2)) for number in range(60)]
    found = excerpt(log(chatter(200), failure, *failures, "Tests:       61 failed, 3 passed", chatter(200)))
    assert "shows the discount" in found and 'Received: "10.00"' in found and "61 failed" in found


def test_lines_stay_verbatim_and_in_order_and_every_gap_is_marked():
    lines = [f"{line} #{number}" for number, line in enumerate(chatter(900).splitlines())]
    lines[400] = "KeyError: 'total'"
    expected = 0
    for line in excerpt(log(*lines)).splitlines():
        if line == GAP:
            expected = None
        else:
            assert expected in (None, lines.index(line))
            expected = lines.index(line) + 1
    assert expected in (None, len(lines))


def test_a_log_with_no_sign_of_failure_gives_its_end():
    found = excerpt(log(*(ci_logs.words(random.Random(number), 5) for number in range(500)), "the last words"))
    assert found.startswith(GAP) and found.endswith("the last words")


def test_a_log_that_only_repeats_itself_still_gives_its_end():
    assert excerpt(log(*(f"waiting {number}" for number in range(2000)))).endswith("waiting 1998\nwaiting 1999")


@pytest.mark.parametrize("around", ["x", "word ", "é"])
@pytest.mark.parametrize("joint", [" ", "\n"])
def test_a_failure_inside_or_beside_a_very_long_line_is_found(around, joint):
    source = log(joint.join([around * 600_000, "AssertionError: 1 != 2", around * 600_000]))
    assert "AssertionError: 1 != 2" in excerpt(source)
    assert "AssertionError: 1 != 2" in cleaned(source, 20_000)


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (b"", ""),
        (b"\xef\xbb\xbf2026-01-02T03:04:05.6789012Z one\r\n2026-01-02T03:04:05.6789012Z   two", "one\n  two"),
        (b"[2026-01-02T03:04:05.678Z] \x1b[1;31mred\x1b[0m at 10:00:00", "red at 10:00:00"),
        (b"test\tRun make\t2026-01-02T03:04:05.6789012Z from gh", "from gh"),
        (b"\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\", "link"),
        (b"get  1% [#  ]\rget 50% [## ]\rget 100% [###]\ndone", "get 100% [###]\ndone"),
        (b"one\rtwo\rthree", "one\ntwo\nthree"),
        (b"caf\xe9 n\x00ul", "caf\ufffd nul"),
        ("ошибка\r\n✗ two".encode("utf-16"), "ошибка\n✗ two"),
        ("один\rдва".encode(), "один\nдва"),
    ],
)
def test_a_short_log_is_only_cleaned(raw, text):
    assert excerpt(io.BytesIO(raw)) == cleaned(io.BytesIO(raw), 100) == text


@pytest.mark.parametrize(("ending", "encoding"), [("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16")])
def test_a_long_log_is_searched_however_it_was_saved(ending, encoding):
    text = "\n".join([chatter(9000), FAILURES["tsc"][0], chatter(9000)]).replace("\n", ending)
    assert FAILURES["tsc"][0] in excerpt(log(text, encoding=encoding)).split("\n")


def test_cleaned_cuts_down_to_the_start_the_end_and_the_failure():
    before, after = chatter(9000), chatter(9000, seed=1)
    source = log("the start", before, FAILURES["go"][0], after, "the end")
    kept = cleaned(source, 100_000)
    assert 80_000 < len(kept) <= 100_000
    assert kept.startswith("the start\n") and kept.endswith("\nthe end")
    assert "\n".join([before[-500:], FAILURES["go"][0], after[:500]]) in kept
    assert set(excerpt(source).splitlines()) <= set(kept.splitlines())


PIECES = [b"\n", b"\r", b"\x1b[", b"31m", b"error: ", b"##[group]Run ", b"##[endgroup]", b"##[error]", b"x" * 900]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=8), max_size=60), st.integers(0, 600))
def test_any_bytes_give_plain_text_within_the_limit(pieces, limit):
    for function in (excerpt, cleaned):
        found = function(io.BytesIO(b"".join(pieces)), limit)
        assert len(found) <= limit
        assert not set(found) & set("\0\r\x1b")
