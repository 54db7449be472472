import pytest

from config.load import load
from memory.search import Query, Search
from store.knowledge import fact_index, facts, lexemes
from store.knowledge.facts import Statement

KNOWN = {
    "deploying on a Friday": "Deploys are frozen on Fridays.",
    "Rechnung": "Die Rechnungen werden am Monatsende verschickt.",
    "fattura elettronica": "Le fatture elettroniche passano per il portale.",
    "reunion equipe": "Les réunions des équipes ont lieu le mardi.",
    "contraseña caducada": "Las contraseñas caducan a los noventa días.",
    "релизы мобильных": "Релиз мобильного приложения выходит по средам.",
    "請求書はいつですか": "請求書の締め日は毎月25日です。",
    "数据库怎么备份": "我们每天凌晨备份数据库。",
    "what is canary-3?": "CANARY-3 runs in Frankfurt.",
    "payments_api": "The payments_api has a limit of ten calls.",
    "v2.4": "Support for v2.4 ends in May.",
    "ben": "Ben owns billing.",
    "C++": "The router is written in C++.",
}
OTHERS = ["CANARY-4 runs in Sydney.", "Support for v2.5 ends in June.", "The api of payments is old.", "C is banned."]


def remember(tx, text, audience="team"):
    return facts.add(tx, Statement(text=text, audience=audience, author="Member", source="terminal"))


@pytest.fixture
def find(database, tmp_path):
    search = Search(load(home=tmp_path, environ={}), database)
    return lambda tx, text, audiences=None: [fact.text for fact in search.find(tx, Query(text), audiences, 5).facts]


def test_words_are_found_in_any_form_language_and_script_and_stop_words_find_nothing(database, find):
    with database.tx("acme") as tx:
        for text in [*OTHERS, *KNOWN.values()]:
            remember(tx, text)
        assert {question: find(tx, question)[:1] for question in KNOWN} == {q: [text] for q, text in KNOWN.items()}
        for empty in (
            "",
            "the",
            "is it in the",
            "die werden am",
            "per il",
            "les",
            "по",
            "ですか",
            "的",
            "'&|!:* \0 \ud800",
        ):
            assert find(tx, empty) == [], empty


def test_only_facts_in_force_of_this_workspace_and_these_audiences_are_found(database, find):
    with database.tx("rival") as tx:
        remember(tx, "The rival's vault is in Oslo.")
    with database.tx("acme") as tx:
        old, private = remember(tx, "The vault is in Rome."), remember(tx, "My vault is in Bern.", "private:dm")
        new = remember(tx, "The vault moved to Turin.")
        facts.supersede(tx, old, new)
        assert find(tx, "vault", ["team", "public"]) == [new.text]
        assert sorted(find(tx, "vault")) == [private.text, new.text]
        assert find(tx, "vault", []) == []
        facts.forget(tx, [new.id, private.id])
        assert tx.value("select (select count(*) from fact_terms) + (select count(*) from fact_index)") == 0


def test_among_many_facts_one_chance_word_is_not_enough(database, find):
    with database.tx("acme") as tx:
        for number in range(110):
            remember(tx, f"The service is on port {number}.")
        wanted = remember(tx, "The weather service is run by the field team.")
        assert fact_index.counts(tx, ["en:servic"], ["team"]) == {"en:servic": 111}
        assert find(tx, "who runs the weather service?")[0] == wanted.text
        assert len(find(tx, "service")) == 5
        named = remember(tx, "Hollis keeps its old pricing.")
        assert find(tx, "could we move Hollis onto the current rates soon?") == [named.text]
        assert find(tx, "did stormy weather sink the Spanish armada near Ireland?") == []


def test_one_word_that_is_a_stop_word_elsewhere_does_not_make_a_question_foreign(database):
    with database.tx("acme") as tx:
        texts = ("office door code", "Dan's laptop", "Wie hoch ist der Berg?", "когда релиз")
        assert [lexemes.of_question(tx, text).english for text in texts] == [True, True, False, False]
