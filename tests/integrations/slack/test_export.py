import json
import zipfile

import pytest

from integrations.slack.export import read
from ports.errors import BadPayload


def message(ts, text="hello"):
    return {"type": "message", "user": "U1", "ts": ts, "text": text}


FILES = {
    "users.json": [{"id": "U1", "name": "kim"}],
    "channels.json": [{"id": "C1", "name": "général"}],
    "groups.json": [{"id": "G1", "name": "leads"}],
    "dms.json": [{"id": "D1", "members": ["U1", "U2"]}],
    "mpims.json": [{"id": "G2", "name": "mpdm-a--b-1"}],
    "integration_logs.json": [{"service_type": "other"}],
    "général/2001-09-09.json": [message("1000000000.000002"), message("999999999.000001")],
    "leads/2001-09-09.json": [message("1000000000.000001")],
    "D1/2001-09-10.json": [message("1000090000.000001")],
    "unlisted/2001-09-10.json": [message("1000090001.000001")],
}
ORDER = ["C1", "G1", "C1", "D1", "unlisted"]


def as_bytes(content):
    return content if isinstance(content, bytes) else json.dumps(content).encode()


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, as_bytes(content))
    return path


def unpacked(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(as_bytes(content))
    return path


@pytest.fixture(params=[zipped, unpacked])
def save(request, tmp_path):
    return lambda files: request.param(tmp_path / "export", files)


def channels_of(export):
    return [channel for channel, _ in export.messages]


@pytest.mark.parametrize("top", ["", "Acme Slack export/"])
def test_an_export_gives_its_people_its_channels_and_all_messages_oldest_first(save, top):
    litter = {f"__MACOSX/{top}leads/2001-09-09.json": b"\0\5", f"{top}leads/._2001-09-09.json": b"\0\5"}
    export = read(save({top + name: content for name, content in FILES.items()} | litter))
    assert export.problems == []
    assert export.users == {"U1": {"id": "U1", "name": "kim"}}
    assert channels_of(export) == ORDER
    assert export.messages[0] == ("C1", message("999999999.000001"))
    assert {key: (c["name"], c["is_private"], c["is_im"], c["is_mpim"]) for key, c in export.channels.items()} == {
        "C1": ("général", False, False, False),
        "G1": ("leads", True, False, False),
        "D1": ("D1", True, True, False),
        "G2": ("mpdm-a--b-1", True, False, True),
        "unlisted": ("unlisted", False, False, False),
    }


def test_names_in_other_letter_case_or_as_macos_spells_them_keep_their_channels(save):
    respelt = {name.title().replace("é", "e\u0301"): content for name, content in FILES.items()}
    export = read(save(respelt))
    assert (channels_of(export)[:4], list(export.users)) == (ORDER[:4], ["U1"])
    assert export.channels["G1"]["is_private"]


def test_every_listing_may_be_missing(save):
    export = read(save({"dev/2026-01-05.json": [message("1.0")]}))
    assert (export.users, export.messages, export.problems) == ({}, [("dev", message("1.0"))], [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_are_read_as_editors_save_them(save, encoding):
    day = json.dumps([message("1.0", "ça va")], ensure_ascii=False).encode(encoding)
    assert read(save({"dev/2026-01-05.json": day})).messages == [("dev", message("1.0", "ça va"))]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'[{"ts": ', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'["\xe9"]', "line 1: this is not UTF-8"),
        ({"ok": False}, "not a JSON array"),
        ([None], 'entry 1 is not an object with a string "ts"'),
        ([message("soon")], "'soon', which is not a time"),
        (b" " * 300_000, "larger than 200,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named_and_costs_no_other(save, content, cause):
    export = read(save(FILES | {"leads/2001-09-08.json": content}), file_bytes=200_000)
    [problem] = export.problems
    assert problem.startswith("leads/2001-09-08.json") and cause in problem
    assert channels_of(export) == ORDER


def test_a_broken_message_costs_no_other_of_its_day(save):
    export = read(save({"dev/2026-01-05.json": [message("1.0"), {"text": "no ts"}, message("2.0")]}))
    assert [item["ts"] for _, item in export.messages] == ["1.0", "2.0"]
    assert export.problems == ['dev/2026-01-05.json: entry 2 is not an object with a string "ts"']


def test_a_damaged_member_costs_no_other(tmp_path):
    path = zipped(tmp_path / "export.zip", {"dev/2026-01-05.json": [message("1.0")]} | FILES)
    content = bytearray(path.read_bytes())
    content[55:60] = b"\xff" * 5
    path.write_bytes(content)
    export = read(path)
    assert channels_of(export) == ORDER
    assert [problem.split(": ")[:2] for problem in export.problems] == [["dev/2026-01-05.json", "cannot be read"]]


def test_a_name_in_utf8_without_its_flag_still_finds_its_channel(tmp_path):
    path = zipped(tmp_path / "export.zip", {name.replace("é", "QQ"): content for name, content in FILES.items()})
    path.write_bytes(path.read_bytes().replace(b"gQQnQQral", "général".encode()))
    assert channels_of(read(path)) == ORDER


def test_an_export_that_unpacks_to_too_much_is_refused(save):
    with pytest.raises(BadPayload, match="more than 25,000 bytes; export fewer days"):
        read(save({f"dev/2026-01-0{day}.json": b"[]" + b" " * 10_000 for day in (1, 2, 3)}), total_bytes=25_000)


def test_what_is_no_export_is_refused_with_the_cause(save, tmp_path):
    with pytest.raises(BadPayload, match=r"holds no channels\.json"):
        read(save({"notes.txt": b"hello"}))
    with pytest.raises(BadPayload, match="No such file"):
        read(tmp_path / "absent")
    (tmp_path / "text.zip").write_text("hello")
    with pytest.raises(BadPayload, match="neither a folder nor a whole zip"):
        read(tmp_path / "text.zip")
