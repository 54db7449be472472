"""The local model's process. Some tests download the default model; the hub of another is a test double."""

from contextlib import closing

import psutil
import pytest

from config.load import load
from config.settings import DEFAULT_MODEL
from memory.embeddings.embedders import Local, Unavailable, Vectors, joined
from memory.search import NOT_ENGLISH, Search
from tests.doubles.server import Double, Response
from tests.memory.test_search_meaning import ask, embed_all, remember
from tests.world import until


def servers(home):
    return [
        found
        for found in psutil.process_iter(["cmdline"])
        if f"{home}/embeddings/" in " ".join(found.info["cmdline"] or [])
    ]


@pytest.fixture
def downloaded(tmp_path):
    with closing(Local(DEFAULT_MODEL, tmp_path, tmp_path)) as local:
        try:
            if local.needs_download:
                local.embed(["anything"])
        except Unavailable as error:
            if not local.needs_download:
                raise
            pytest.skip(f"the model cannot be downloaded here: {error}")
    until(lambda: not servers(tmp_path))


def test_the_default_model_finds_paraphrases_in_one_process_that_ends_with_its_clients(downloaded, database, tmp_path):
    known = ["Uploaded files are scanned with ClamAV.", "Sprints last two weeks.", "Релиз выходит по средам."]
    remember(database, *known, "Staging is reset every night at two. " * 50)
    (tmp_path / "spola.toml").write_text("[workspaces.acme]")
    config = load(home=tmp_path, environ={})
    with closing(Search(config, database)) as embedding, closing(Search(config, database)) as search:
        embed_all(embedding)
        assert ask(search, database, "do we check attachments for viruses?") == (known[:1], None)
        assert ask(search, database, "a recipe for banana bread") == ([], None)
        assert ask(search, database, "когда релизы?") == (known[2:], NOT_ENGLISH)
        assert ask(search, database, "Как приготовить борщ?") == ([], NOT_ENGLISH)
        assert len(servers(tmp_path)) == 1
        assert not any("onnxruntime" in found.path for found in psutil.Process().memory_maps())
    until(lambda: not servers(tmp_path))


def test_an_idle_process_ends_and_the_next_text_starts_another(downloaded, tmp_path):
    with closing(Local(DEFAULT_MODEL, tmp_path, tmp_path, idle_seconds=0.1)) as local:
        first = local.embed(["anything"])
        until(lambda: not servers(tmp_path))
        assert local.embed(["anything"]) == first


def test_each_model_of_a_pair_gives_half_of_the_cosine():
    pair = joined([Vectors("a", [[1, 0], [1, 0]]), Vectors("b", [[0, 0, 1], [0, 1, 0]])])
    assert sum(x * y for x, y in zip(*pair.rows, strict=True)) == pytest.approx(0.5)
    assert pair.model == "a b 5"


def test_a_model_that_cannot_be_had_is_named_and_not_asked_for_again_at_once(tmp_path, monkeypatch):
    hub, home = Double(), tmp_path / ("a long name " * 10)
    hub.handle = lambda request: Response({"error": "no such model"}, 404)
    for name, value in {"HF_ENDPOINT": hub.url, "SPOLA_CACHE": tmp_path / "cache", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    asked = []
    for _ in range(2):
        with pytest.raises(Unavailable, match=r"acme/none cannot be loaded: .*404"):
            Local("acme/none", home, home).embed(["text"])
        asked.append(len(hub.log))
    assert asked[0] == asked[1] > 0
    with pytest.raises(Unavailable, match=r"it needs tokenizer\.json"):
        Local("./missing", home, home).embed(["text"])
    until(lambda: not servers(home))
    hub.close()
