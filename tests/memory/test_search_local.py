"""The local model's process. One test downloads two small real models; the hub of another is a test double."""

import numpy
import psutil
import pytest

from config.embeddings import DEFAULT_MODEL
from config.load import load
from config.paths import cache_folder
from memory.embeddings.base import Unavailable
from memory.embeddings.local import Local
from memory.search import Search
from memory.search_ranking import weighted
from tests.doubles.server import Double, Response
from tests.memory.test_search_meaning import ask, embed_all, remember
from tests.world import until

CONVERTED, PUBLISHED = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"  # The same weights.


def is_cached(name):
    return (cache_folder() / "models" / name.replace("/", "--", 1)).exists()


def helpers(home):
    return [
        found
        for found in psutil.process_iter(["cmdline"])
        if f"{home}/embeddings/" in " ".join(found.info["cmdline"] or [])
    ]


@pytest.mark.processes
def test_the_real_model_finds_paraphrases_in_one_process_that_outlives_nobody(world, database):
    world.settings["memory"] |= {"embeddings": "local", "embeddings_model": [CONVERTED, PUBLISHED]}
    local = Local([CONVERTED, PUBLISHED], world.home, world.home, idle_seconds=0.5)
    try:
        vectors = local.embed(["anything", "Staging is reset every night at two. " * 40], 300, None)
    except Unavailable as error:
        if not (is_cached(CONVERTED) or is_cached(f"{CONVERTED}.partial/config.json")):
            pytest.skip(f"the model cannot be downloaded here: {error}")
        raise
    for row in vectors.rows:
        assert 2 * numpy.dot(row[: vectors.seam], row[vectors.seam :]) > 0.97
    long = ["Staging is reset every night at two. " * 10 + ending for ending in ("Whales sleep.", "Bake a cake.")]
    for questions in (True, False):  # Only of a question does the first model read the opening alone.
        one, other = (numpy.split(numpy.array(row), 2) for row in local.embed(long, 300, None, questions).rows)
        assert list(map(numpy.allclose, one, other)) == [questions, False]
    until(lambda: not helpers(world.home))  # Idle, although a connection is open.
    local.close()

    known = ["Uploaded files are scanned with ClamAV.", "Sprints last two weeks.", "Релиз выходит по средам."]
    remember(database, *known)
    world.start()
    until(lambda: not world.sql("select id from chores where kind = 'embed'"), 120)
    search = Search(load(home=world.home, environ={}), database)
    assert ask(search, database, "do we check attachments for viruses?") == (known[:1], None)
    assert ask(search, database, "когда релизы?") == (known[2:], None)
    assert ask(search, database, "a recipe for banana bread") == ([], None)
    (helper,) = helpers(world.home)
    assert not any(
        "onnxruntime" in found.path for part in world.processes() if part != helper for found in part.memory_maps()
    )
    search.close()
    world.stop()
    until(lambda: not helpers(world.home))


@pytest.mark.skipif(not all(map(is_cached, DEFAULT_MODEL)), reason="it takes 660 MB; bench.recall downloads it")
def test_the_default_pair_finds_meaning_across_languages(database, tmp_path):
    known = [
        "Uploaded files are scanned for viruses.",
        "Счета отправляются клиентам раз в месяц.",
        "犬は事務所に入れます。",
    ]
    remember(database, *known)
    (tmp_path / "spola.toml").write_text("[workspaces.acme]")
    search = Search(load(home=tmp_path, environ={}), database)
    embed_all(search)
    for fact, question in zip(
        known,
        ("Werden hochgeladene Dateien auf Viren geprüft?", "Как часто мы выставляем инвойсы?", "可以带狗来办公室吗"),
        strict=True,
    ):
        assert ask(search, database, question) == ([fact], None)
    for unrelated in ("a recipe for banana bread", "Как приготовить борщ?", "Wie hoch ist der Mount Everest?"):
        assert ask(search, database, unrelated) == ([], None)
    search.close()


def test_the_language_of_a_question_decides_which_of_a_pair_counts_more():
    half = 0.5**0.5
    question, near_by_first, near_by_second = [half, 0, half, 0], [half, 0, 0, half], [0, half, half, 0]
    for english, cosines in ((True, [1, 0.5, 0.5]), (False, [1, 0.3, 0.7])):
        found = numpy.dot([question, near_by_first, near_by_second], weighted(question, 2, english))
        assert found == pytest.approx(cosines)


def test_a_model_that_cannot_be_had_is_named_and_not_asked_for_again_at_once(tmp_path, monkeypatch):
    hub, home = Double(), tmp_path / ("a long name " * 10)
    hub.handle = lambda request: Response({"error": "no such model"}, 404)
    for name, value in {"HF_ENDPOINT": hub.url, "SPOLA_CACHE": tmp_path / "cache", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    asked = []
    for _ in range(2):
        with pytest.raises(Unavailable, match=r"acme/none cannot be loaded: .*404"):
            Local(["acme/none"], home, home).embed(["text"], 60, None)
        asked.append(len(hub.log))
    assert asked[0] == asked[1] > 0
    with pytest.raises(Unavailable, match=r"the folder needs tokenizer\.json"):
        Local(["./missing"], home, home).embed(["text"], 60, None)
    until(lambda: not helpers(home))
    hub.close()
