"""Files built to exhaust their reader, through `spola inspect` in a process whose memory is capped."""

import base64
import json
import resource

import pytest

from tests.forked import Forked
from tests.integrations.calendar.ics import alarm, calendar, event
from tests.world import clean_environ

MB = 2**20
CAP = 500 * MB
HEAD = b"From: ann@example.com\nSubject: Hello\n"
MIXED = HEAD + b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nfirst\n"
START = "DTSTART:20270302T090000Z"
SOUND = event("Sound", START)


@pytest.fixture
def inspect(tmp_path):
    def run(name, content):
        file, output, errors = (tmp_path / part for part in (name, "out", "err"))
        file.write_bytes(content)
        arguments = ["inspect", name, "--json", "--from", "2027-03-01", "--to", "2027-04-01"]
        child = Forked(arguments, clean_environ(SPOLA_HOME=str(tmp_path)), tmp_path, output, errors)
        resource.prlimit(child.pid, resource.RLIMIT_DATA, (CAP, CAP))
        code = child.wait()
        file.unlink()
        assert "Traceback" not in errors.read_text()
        return code, json.loads(output.read_text() or "[]"), " ".join(errors.read_text().split())

    return run


def nested(depth):
    return HEAD + b"".join(b"Content-Type: multipart/mixed; boundary=%d.\n\n--%d.\n" % (n, n) for n in range(depth))


def enclosed_in_base64(times):
    mail = nested(12)
    for _ in range(times):
        kind = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"
        mail = nested(12) + kind + base64.encodebytes(mail)
    return mail


REFUSED = {
    "large.json": (lambda: b" " * (25 * MB + 1), "larger than 25 MB"),
    "deep.json": (lambda: b"[" * 101 + b"]" * 101, "nested more than 100 deep"),
    "endless.json": (lambda: b"[" * 900_000, "nested more than 100 deep"),
    "wide.json": (lambda: b"[" + b"[]," * 8 * MB + b"0]", "more than 1,000,000 values"),
    "large.eml": (lambda: HEAD + b" " * 50 * MB, "larger than 50 MB"),
    "parts.eml": (lambda: MIXED + b"--b\n\n" * 400_000, "more than 1,000 parts"),
    "deep.eml": (lambda: nested(31), "nested more than 30 deep"),
    "enclosed.eml": (lambda: enclosed_in_base64(2), "nested more than 30 deep"),
    "header.eml": (lambda: HEAD + b"Auto-Submitted: " + b"()" * 5 * MB + b"\n\nhi", "headers are larger than 1 MB"),
    "lines.ics": (lambda: calendar("a\n " * 8 * MB), "more than 500,000 lines"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_its_limit(inspect, name):
    content, cause = REFUSED[name]
    code, found, errors = inspect(name, content())
    assert (code, found) == (1, [])
    assert cause in errors


READ = {
    "lines.eml": (lambda: HEAD + b"\nfirst\n" + b"ab\n" * 16 * MB, "more than 1,000,000 lines. Only its start was read"),
    "punycode.eml": (lambda: HEAD + b"Content-Type: text/plain; charset=punycode\n\na-" + b"b" * MB, "a-bbb"),
    "html.eml": (lambda: MIXED + (b"--b\nContent-Type: text/html\n\n" + b"<!>" * 21_000 + b"\n") * 99, "too long to read"),
    "edge.eml": (lambda: nested(30) + b"\nat the bottom", "at the bottom"),
    "line.log": (lambda: b"x" * 10 * MB + b" AssertionError: 7 != 12 " + b"x" * 10 * MB, "7 != 12"),
}  # fmt: skip


@pytest.mark.parametrize("name", READ)
def test_what_can_be_read_is(inspect, name):
    content, words = READ[name]
    code, (trigger,), _ = inspect(name, content())
    assert code == 0
    assert words in trigger["text"]


def test_each_runaway_event_is_named_and_the_others_are_read(inspect):
    zone = "BEGIN:VTIMEZONE\r\nTZID:Odd\r\nBEGIN:STANDARD\r\nDTSTART:16010101T000000\r\nTZOFFSETFROM:+0100\r\nTZOFFSETTO:+0200"
    code, found, errors = inspect(
        "team.ics",
        calendar(
            f"{zone}\r\nRRULE:FREQ=YEARLY;FREQ=SECONDLY\r\nEND:STANDARD\r\nEND:VTIMEZONE",
            event("Zone", "DTSTART;TZID=Odd:20270302T090000"),
            event("Dates", START, "RDATE:" + "20270303," * 10_001),
            event("Rules", START, *["RRULE:FREQ=DAILY"] * 1000),
            event("Colons", "DTSTART" + ":20270302" * 100_000 + '"x'),
            event("Alarms", START, *[alarm("TRIGGER:-PT5M")] * 11),
            event("T" * 2 * MB, START, "RRULE:FREQ=HOURLY", uid="long"),
            event("Deep", START, *["BEGIN:X"] * 20_000, *["END:Y"] * 20_000),
            SOUND,
        ),
    )
    assert (code, {item["title"] for item in found}) == (0, {"Alarms", "T" * 500 + "…", "Deep", "Sound"})
    for cause in ("zone 'Odd'", "10,000 dates", "longer than 2,000 characters", "'Colons' cannot", "first 10 alarms"):
        assert cause in errors
