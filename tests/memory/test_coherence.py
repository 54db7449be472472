"""Findings between facts of different audiences. The model is a scripted test double."""

import itertools
import re
import threading

import pytest

from config.load import load
from memory import coherence
from memory.coherence import Coherence
from spola.control import decisions
from store import cards
from store.knowledge import briefings, facts
from store.knowledge.facts import Statement
from tests.doubles.model import ScriptedModel, call
from tests.world import toml
from work import people
from work.budget import caller_for

DM = "private:slack:D1"


def fact(tx, text, audience):
    return facts.add(tx, Statement(text=text, audience=audience, author="Member", source="terminal"))


@pytest.mark.parametrize(("wider", "narrower"), [("team", DM), ("public", DM), ("public", "outside:mail:1")])
def test_m1_a_finding_is_for_the_narrower_audience_and_cannot_change_what_others_know(
    database, config, wider, narrower
):
    with database.tx("acme") as tx:
        for number, (order, swapped) in enumerate(itertools.product([(wider, narrower), (narrower, wider)], (1, -1))):
            pair = [fact(tx, f"Rule {number} of {audience}", audience) for audience in order]
            card = coherence.disagreement(tx, *pair[::swapped], "They differ.")
            assert (card.audience, len(card.choices)) == (narrower, 1)
            decisions.decide(tx, config, people.operator("operator"), card.id, "approve")
            assert [kept.audience for kept in facts.in_force(tx, [one.id for one in pair], None)] == [wider]


def test_m1_what_the_model_says_beside_a_private_fact_reaches_no_card_of_the_team(tmp_path, database, search):
    model = ScriptedModel()
    (tmp_path / "spola.toml").write_text(f"models = {toml({'default': model.settings('openai-chat')})}")
    config = load(home=tmp_path, environ={})
    model.coherence = lambda prompt: [
        call("report_finding", first=first, second=second, why="Dana says CANARY-4.")
        for first, second in itertools.combinations(sorted(set(re.findall(r"fct_\w+", prompt.news))), 2)
        if "CANARY-4" in prompt.news
    ]
    with database.tx("acme") as tx:
        for owner, audience in (("Payments", "team"), ("Platform", "team"), ("CANARY-4", DM)):
            fact(tx, f"The billing service belongs to {owner}", audience)
    caller = caller_for(config.memory_model, config.settings.budget)
    raised = Coherence(database, "acme", config.settings.memory, search, caller).run(threading.Event())
    model.close()
    assert [card.audience for card in raised] == [DM, DM]
    with database.tx("acme") as tx:
        assert cards.waiting(tx, ["team", "public"]) == [] and "CANARY-4" not in briefings.latest(tx).text
