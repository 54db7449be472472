"""How much one line of a log, taken alone, says about a failure."""

import re
import string
from dataclasses import dataclass

# A long log is searched for these alone, and a failure nearly always has one nearby. The most reliable come first.
FAILURE_WORDS = (
    b"##[error", b"assert", b"traceback", b"panic", b"fatal", b"expect", b"exception", b"fail", b"error", b"err!",
    b"not ok", b"***", b"fault", b"killed", b"timed out", b"denied", b"undefined", b"not found", b"no such", b"cannot",
    "●".encode(), "✕".encode(), "✖".encode(), "✗".encode(), "✘".encode(), "×".encode(), "❌".encode(),
)  # fmt: skip


@dataclass(frozen=True)
class Sign:
    kind: str
    strength: float


PLAIN = Sign("plain", 0)
ROUTINE = Sign("routine", 0)  # A pass, a download, housekeeping: not worth showing even beside a failure.
LIBRARY = Sign("library frame", 0)

# What Docker, Compose, Maven and monorepo runners put before another tool's output.
_PREFIX = re.compile(r"(?:#\d+ \d+\.\d+ |[\w.-]+ +\| (?=\S)|\[INFO\] |[\w@/.-]+:[\w:-]*[a-z]: )?")
_ROUTINE = (
    r"^\s*(?:ok\s|PASS\b|--- (?:PASS|SKIP)|=== (?:RUN|PAUSE|CONT)|[✓✔√]|\?\s+\S+\s+\[no test|\[command\]|##\[(?:debug|endgroup)"
    r"|(?:Download|Compil|Collect|Install|Unpack|Fetch|Resolv|Receiv|Extract)(?:ing|ed) (?!.*(?:fail|error\b))"
    r"|Requirement already|remote: (?:Co|Enum)|go: downloading|(?:section|travis)_\w+:|shell: |env:$)"
    r"|\b(?:PASSED|SKIPPED|XFAIL|UP-TO-DATE)\b|\.\.\. (?:ok|ignored|skipped)\b|\bPassed\b(?!:)|Failures: 0, Errors: 0"
)
_LIBRARY = (
    r"^\s*(?:at |File \"|from |\d+: |/).*(?:site-packages|node_modules|node:internal|<frozen |/lib/python|/rustc/|/gems/|/go/[\d.]+"
    r"|/src/(?:runtime|testing)/|\b(?:java|jdk|sun|org\.(?:junit|gradle|apache\.maven)|core|std)(?:\.|::)[a-z]+[.:/])"
)
_SIGNS = [
    (sign, re.compile(pattern))
    for sign, pattern in (
        (
            Sign("exit", 8),
            r"^(?:##\[error\]|ERROR: |Error: )(?:Process completed|Job failed|Bash exited|script returned)"
            r"|^Exited with code|^The command .* exited with [1-9]|^Finished: FAILURE",
        ),
        (ROUTINE, _ROUTINE),
        (Sign("warning", 1.5), r"^\W*(?:npm )?(?i:warn(?:ing)?)\b|[:\s]warning[: ]|\wWarning: |\[WARN|\sWARN\s"),
        (Sign("annotation", 9), r"^##\[error\]|^::error"),
        (
            Sign("assertion", 10),
            r"^E {3}|Assertion\w*(?:Error|Failure|Exception)|\b[Aa]ssert(?:ion)?\b.{0,80}\b(?i:failed)|panicked at|^\s*panic: "
            r"|^\s*assert .*(?:==|!=| is | in )|\bexpect\(.*\)\.\w|Failure/Error|ComparisonFailure|Error Trace:",
        ),
        (
            Sign("failed test", 9),
            r"^\s*(?:--- FAIL|FAIL(?:ED)?\b:?\s+\S|ERROR:? \S+(?:::|\.py| \()|not ok\b|[●✕✖✗✘×❌] ?(?!Console)\S|_{3,} .+ _{3,}$"
            r"|---- .+ ----$|rspec \./|Failed \S+ \[|\[\s*FAIL(?:ED)?\s*\])|\S\s+FAILED\b|<<< (?:FAILURE|ERROR)|\*\*\*Failed|\.Failed$",
        ),
        (
            Sign("summary", 8.5),
            r"(?<![\w.:-])[1-9]\d* (?:\w+ )?(?:failed|failing|failures?|errors?|problems?)\b|\b(?:Failures|Errors|Failed): +[1-9]"
            r"|\bBUILD FAIL|What went wrong",
        ),
        (
            Sign("diagnostic", 9),
            r"[\d)]:? +(?:- )?(?:fatal )?error\b(?: ?[A-Z]+\d+)?[: ](?<!:\d\d error )|^\s*error(?:\[\w+\]| [A-Z]+\d+):|undefined reference"
            r"|^\[ERROR\] \S+:\[?\d|^e: ",
        ),
        (
            Sign("exception", 9),
            r"(?:^\s*|: |\] )(?:[\w$]+(?:\.|::))*[A-Z]\w*(?:Error|Exception)\b(?: \[\w+\])?(?::|$)|^\s*Caused by\b|^Exception in "
            r"|Segmentation fault|^fatal error: |Sanitizer: |DATA RACE",
        ),
        (LIBRARY, _LIBRARY),
        (Sign("frame", 4), r"^\s*(?:at .*:\d+|File \".*\", line \d|--> \S+:\d|Traceback \(|❯ \S+:\d)"),
        (Sign("marked source", 7), r"^> {3,}\S|^\s*> +\d+ \|"),
        (Sign("located", 6.5), r"^\s*[\w./\\@-]+\.[A-Za-z]{1,6}:\d+(?::\d+)?:? (?!note:|in )\S"),
        (
            Sign("comparison", 7),
            r"^\s*[-+]? ?(?i:expected|received|actual|got|want|left|right)\b[\w ]{0,12}:|\b[Ee]xpected\b.{1,120}\b(?:got|but|to )",
        ),
        (Sign("error", 7.5), r"^\W*(?:Error|error|ERROR|fatal|FATAL|Fatal)\b[^:]{0,30}:|^E: |^\W*Killed\b|: \*\*\* "),
        (
            Sign("trouble", 6),
            r"(?<![\w/.=-])(?:ERROR\b|FATAL\b|ERR!|FAIL|[Ff]ailed (?:to|with)\b|(?:npm )?error (?=\w))|: (?:command )?not found"
            r"|No such file|[Pp]ermission denied|[Tt]imed out|[Cc]annot (?:find|open|read)|No space left|[Oo]ut of memory",
        ),
        (
            Sign("hint", 3),
            r"(?i)(?<![\w/.=-])(?<!\b0 )(?<!\bno )(?:errors?|fail(?:ed|ures?|s)?|unable to|could not|cannot|invalid|missing"
            r"|conflict|refused|exceeded|not found|mismatch|would reformat)(?![\w/=-]|: 0|: false)",
        ),
    )
]
_ALPHANUMERIC = (string.ascii_letters + string.digits).encode()
_VARYING = re.compile(r"\"[^\"]*\"|'[^']*'|`[^`]*`|\S*[\d/\\_]\S*")


def sign_of(line: str) -> Sign:
    prefix = _PREFIX.match(line)
    line = line[prefix.end() :] if prefix else line
    return next((sign for sign, pattern in _SIGNS if pattern.search(line)), PLAIN)


def wording_of(line: str) -> str:
    """What lines have in common that one statement printed: their first words, less names, paths and numbers."""
    return " ".join(_VARYING.sub("", line[:200]).split()[:6])


def punctuation_of(text: bytes) -> bytes:
    """Lines that one statement printed share their punctuation, whatever words it filled in."""
    return text.translate(None, _ALPHANUMERIC)


def focus(line: bytes, width: int) -> tuple[int, int]:
    """Where to cut a line that is longer than `width`: from its start, or else around its most reliable word of failure."""
    if len(line) <= width:
        return 0, len(line)
    lowered = line.lower()
    found = next((at for word in FAILURE_WORDS if (at := lowered.find(word)) >= 0), 0)
    start = 0 if found < width * 2 // 3 else found - width // 4
    return start, min(start + width, len(line))
