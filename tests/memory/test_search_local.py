"""The local model's process. One test downloads the real default model; the hub of the other is a test double."""

import psutil
import pytest

from config.embeddings import DEFAULT_MODEL
from config.load import load
from config.paths import cache_folder
from kernel.embeddings.base import Unavailable
from kernel.embeddings.local import Local
from memory.search import Search
from tests.doubles.server import Double, Response
from tests.memory.test_search_meaning import ask, remember
from tests.world import until


def helpers(home):
    return [
        found
        for found in psutil.process_iter(["cmdline"])
        if f"{home}/embeddings/" in " ".join(found.info["cmdline"] or [])
    ]


def test_the_real_model_finds_paraphrases_in_one_process_that_outlives_nobody(world, database):
    world.settings["memory"]["embeddings"] = "local"
    local = Local(DEFAULT_MODEL, world.home, world.home, idle_seconds=0.5)
    try:
        local.embed(["anything"], 300, None)
    except Unavailable as error:
        if not list((cache_folder() / "models").glob("*MiniLM*.complete")):
            pytest.skip(f"the model cannot be downloaded here: {error}")
        raise
    until(lambda: not helpers(world.home))  # Idle, although a connection is open.
    local.close()

    known = ["Uploaded files are scanned with ClamAV.", "Sprints last two weeks.", "Релиз выходит по средам."]
    remember(database, *known)
    world.start()
    until(lambda: not world.sql("select id from chores where kind = 'embed'"), 120)
    search = Search(load(home=world.home, environ={}), database)
    assert ask(search, database, "do we check attachments for viruses?") == (known[:1], None)
    assert ask(search, database, "когда релизы?") == (known[2:], None)
    for unrelated in ("a recipe for banana bread", "Как приготовить борщ?"):
        assert ask(search, database, unrelated) == ([], None)
    (helper,) = helpers(world.home)
    assert not any(
        "onnxruntime" in found.path for part in world.processes() if part != helper for found in part.memory_maps()
    )
    search.close()
    world.stop()
    until(lambda: not helpers(world.home))


def test_a_model_that_cannot_be_had_is_named_and_not_asked_for_again_at_once(tmp_path, monkeypatch):
    hub, home = Double(), tmp_path / ("a long name " * 10)
    hub.handle = lambda request: Response({"error": "no such model"}, 404)
    for name, value in {"HF_ENDPOINT": hub.url, "SPOLA_CACHE": tmp_path / "cache", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    asked = []
    for _ in range(2):
        with pytest.raises(Unavailable, match=r"acme/none cannot be loaded: .*404"):
            Local("acme/none", home, home).embed(["text"], 60, None)
        asked.append(len(hub.log))
    assert asked[0] == asked[1] > 0
    with pytest.raises(Unavailable, match=r"the folder needs tokenizer\.json"):
        Local("./missing", home, home).embed(["text"], 60, None)
    until(lambda: not helpers(home))
    hub.close()
