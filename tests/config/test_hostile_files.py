"""Whatever a file holds, its reader gives a result or a refusal that names the file, in bounded memory."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config import agent_folders
from config.errors import UsageError
from config.load import load
from integrations.slack import export
from ports.errors import BadPayload
from spola.web.console.experiences import catalogue
from tests.agent_folders import SCRIBE, as_bytes

quick = settings(max_examples=30)
ROOT = Path(__file__).parents[2]
NOTES = "skills/release-notes/SKILL.md"
DAY = "dev/2026-01-05.json"
ODD = [
    *"\"'\\[]{},.=:#\n\r\t\0\xa0\u200b\ufeff“&*!|>-?%~", "inf", "nan", "-1", "1e999", "9" * 400, "9" * 5000, "true", "null", "[]",
    "{}", "[[]]", '""', '"~nobody-at-all/x"', '"\\u0000"', '"\\UFFFFFFFF"', '"\\ud800"', '"http://[x"', '"http://x:y"', "2026-13-45",
    "2026-01-05", "07:30:00", f'"{"9" * 400}GB"', f'"{"9" * 400}d"', '"${"', '"${NONE}"', "*a", "&a [*a]", "!!binary x", "!!set {a}",
    "<<: 1", "? [a]", "{a = 1}", "{1: 2}", "[1]", '[{"a" = 1}]', "0x", "=",
]  # fmt: skip


@st.composite
def spoilt(draw, whole):
    """A good file with a few values, characters or bytes changed."""
    lines = whole.split("\n")
    for _ in range(draw(st.integers(1, 3))):
        at, odd = draw(st.integers(0, len(lines) - 1)), draw(st.sampled_from(ODD))
        line, cut = lines[at], draw(st.integers(0, 60))
        key, mark, _ = line.partition(" = " if " = " in line else ": ")
        lines[at] = draw(st.sampled_from([key + mark + odd, line[:cut] + odd + line[cut:], line.upper(), ""]))
    content = "\n".join(lines).encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))
    return draw(st.sampled_from([content] * 6 + [content[:-41], content + b"\xff"]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hostile")


def refusal(read):
    try:
        read()
    except (UsageError, BadPayload) as error:
        return str(error)


@quick
@given(spoilt((ROOT / "tests/formats/spola.toml").read_text()))
def test_settings(folder, content):
    (folder / "spola.toml").write_bytes(content)
    said = refusal(lambda: load(home=folder, environ={"SECRET": "hush-hush"}))
    assert said is None or ("spola.toml" in said and "hush-hush" not in said)


@quick
@given(spoilt("# Ours\nexport A = 'hush-hush'\nB = \"hush-hush\nhush-hush\"\nC = hush-hush # Note\n"))
def test_secrets(folder, content):
    (folder / "secrets").mkdir(exist_ok=True)
    (folder / "secrets/secrets.env").write_bytes(content)
    said = refusal(lambda: load(home=folder / "secrets", environ={}))
    assert said is None or ("secrets.env, line" in said and "hush-hush" not in said)


@quick
@given(st.one_of(*(st.tuples(st.just(path), spoilt(SCRIBE[path])) for path in ("agent.toml", "prompt.md", NOTES))))
def test_agent_folders(changed):
    said = refusal(lambda: agent_folders.parse("scribe", as_bytes(SCRIBE | dict([changed]))))
    assert said is None or changed[0] in said


EXPERIENCE = """name: Garden
view: map
theme:
  corners: 4
  light: {accent: "#116611"}
words:
  worker: Bed
items:
  - task: build
    name: Weed
    points: 5
levels:
  - {name: Seed, points: 0}
"""


@quick
@given(spoilt(EXPERIENCE))
def test_experiences(folder, content):
    (folder / "experience.yaml").write_bytes(content)
    said = refusal(lambda: catalogue.read(folder / "experience.yaml"))
    assert said is None or "experience.yaml" in said


def zipped(path, content, packing=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", packing) as archive:
        archive.writestr(zipfile.ZipInfo(DAY), content, packing, 1)
    return path


@quick
@given(
    spoilt(json.dumps([{"type": "message", "user": "U1", "ts": "1.0", "text": "hello"}] * 2, indent=1)),
    st.lists(st.tuples(st.integers(-130, 60), st.integers(0, 255)), max_size=2),
)
def test_exports(folder, content, damage):
    packed = bytearray(zipped(folder / "export.zip", content).read_bytes())
    for place, byte in damage:
        packed[place] = byte
    (folder / "export.zip").write_bytes(packed)
    found = []
    said = refusal(lambda: found.append(export.read(folder / "export.zip")))
    assert "export.zip" in said if said else all(float(item["ts"]) >= 0 for _, item in found[0].messages)


CAPPED = """
import resource, sys
from pathlib import Path
from config import agent_files, agent_folders, load
from config.errors import UsageError
from spola.web.console.experiences import catalogue
from ports.errors import BadPayload
from integrations.slack import export

readers = {
    "spola.toml": lambda file: load.load(home=file.parent, environ={"BIG": "x" * 100_000}),
    "secrets.env": lambda file: load.load(home=file.parent, environ={}),
    "agent.toml": lambda file: agent_folders.manifest(agent_files.read(file.parent)),
    "experience.yaml": catalogue.read,
    "export.zip": lambda file: export.read(file).problems[-1],
}
resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
for file in map(Path, sys.argv[1:]):
    try:
        print(repr(readers[file.name](file))[:500])
    except (UsageError, BadPayload) as error:
        print(repr(error)[:500])
"""


def test_bombs_are_refused_under_a_cap_on_memory(tmp_path):
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    bombs = [
        ("spola.toml", Path("/dev/zero"), "larger than 1,024 KB"),
        ("spola.toml", "a." * 400_000 + "a = 1", "nested more than 16"),
        ("spola.toml", "a = " + "[" * 100_000, "nested more than 16"),
        ("spola.toml", "a = " + "[" * 17 + "1" + "]" * 17, "nested more than 16"),
        ("spola.toml", 'a = "' + "${BIG}" * 100_000 + '"', "stand for more than 8 MB"),
        ("secrets.env", "A=a" + " " * 200_000 + "b", "200 spaces in a row"),
        ("agent.toml", "a." * 9_900 + "a = 1", "nested more than 16"),
        ("experience.yaml", aliases, "aliases or its nesting"),
        ("experience.yaml", "a: " + "{a: " * 2_000, "nested too deeply"),
        ("export.zip", (b"[" + b"{}," * 3_000_000 + b"{}]",), "more than 5,000,000 JSON values"),
        ("export.zip", (b"[" + b"0," * 1_000 + b"0]",), "and 901 more"),
        ("export.zip", (b'[{"ts": "1", "a": ' + b"[" * 70 + b"]" * 70 + b"}]",), "nested more than 64"),
        ("export.zip", (b"[]", zipfile.ZIP_BZIP2), "not packed with Deflate"),
    ]
    files = [tmp_path / str(number) / name for number, (name, _, _) in enumerate(bombs)]
    for file, (_, content, _) in zip(files, bombs, strict=True):
        file.parent.mkdir()
        if isinstance(content, tuple):
            zipped(file, *content)
        elif isinstance(content, Path):
            file.symlink_to(content)
        else:
            file.write_text(content)
    done = subprocess.run([sys.executable, "-c", CAPPED, *files], cwd=ROOT, capture_output=True, text=True)
    assert done.stderr == ""
    for said, (_, _, cause) in zip(done.stdout.splitlines(), bombs, strict=True):
        assert cause in said
