"""What a person sees when the model misbehaves as small ones do. The model is scripted: a test double."""

import json

import pytest

from kernel.context import Step
from router import garbled, missteps, model_policy
from store.entries import Call, Note, Reply, Result
from tests.doubles.model import call

ID, OTHER = "trg_abcdefgh2345", "trg_zzzzzzzz2345"


def test_each_misstep_ends_visibly_once_and_plain_text_stays_silence(world):
    def written(found):
        return json.dumps({"name": "start_worker", "arguments": {"trigger": found, "title": "t", "brief": "b"}})

    blanks = {"repo": "null", "agent": "None", "initiative": "none", "deadline": "N/A", "read_only": "true"}
    scripts = {
        "written once": lambda found: [written(found), call("reply", trigger=found, text="Mended.")],
        "written always": lambda found: [written(found)] * 5,
        "invented": lambda found: [call("reply", trigger="trg_123", text="Lost."), "Sorry about that."],
        "garbled": lambda found: [call("reply", trigger=found[4:].upper(), text=4)],
        "recalls": lambda found: [call("recall", id=found)] * 5,
        "prose": lambda found: ["Nothing to add."],
        "blanks": lambda found: [call("start_worker", trigger=found, title="Look", brief="b", **blanks), []],
    }
    moves = []

    def router(prompt):
        moves.extend(move for t in prompt.batch if not t.is_report for move in scripts[t.text.split("#")[1]](t.id))
        return moves.pop(0)

    world.model.router = router
    world.start()
    seen = {}
    for name in scripts:
        thread = world.mention(f"#{name}#")
        world.settle()
        seen[name] = world.slack.posts(thread)
        assert moves == []

    assert seen.pop("blanks")[-1].endswith("Nothing to do.")
    sorry = "I could not act on this: my model"
    assert seen == {
        "written once": ["Mended."],
        "written always": [f"{sorry} wrote its action as text, so nothing was done. Please ask again."],
        "invented": [f"{sorry}'s actions were not valid. Please ask again."],
        "garbled": ["4"],
        "recalls": [f"{sorry} kept looking things up, and gave no answer. Please ask again."],
        "prose": [],
    }
    assert world.sql("select repo from workers") == ["acme/shop"]
    assert world.sql("select id from initiatives") == []
    assert "wrote text, and called no tool" in world.sql("select reason from triggers where text like '%#prose#'")[0]


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        ('<tool_call>[{"name": "answer"', True),
        ('```json\n{"trigger": "x", "text": "Paris"}\n```', True),
        ('{"name": "recall", "parameters": {"query": "x"}}', True),
        ('reply(trigger="x", text="Paris")', True),
        ("<function=reply>", True),
        ("<tool_call>[]</tool_call>", False),
        ("No reply is needed for this trigger: it is thanks.", False),
        ("", False),
    ],
)
def test_a_call_written_as_text_is_told_from_silence(text, is_call):
    assert bool(missteps.correction(Step(Reply(text), ()))) == is_call


def test_a_failure_counts_only_for_its_own_trigger_and_turn():
    failed = [Note("batch"), Reply("", (Call("1", "reply", json.dumps({"trigger": ID})),)), Result("1", "Error", True)]
    assert "not valid" in missteps.problem([*failed, Reply("")], {OTHER})
    assert missteps.problem([*failed, Reply("")], {ID}) is None
    assert missteps.problem([*failed, Note("the next batch"), Reply("")], {OTHER}) is None


def test_the_form_of_an_id_is_forgiven_and_its_letters_are_not():
    forms = [f" {ID}\n", ID.upper(), ID[4:], f'"{ID}"', f'<trigger id="{ID}">', ID.replace("_", "-")]
    forms.append(f"<trigger id='{ID}' from='Member One' via='slack' thread='thr_6mgd94qfvnhw' channel='general'>")
    assert {garbled.trigger_id(form) for form in forms} == {ID}
    wrong = [ID[:-1], f"{ID}6", f"thr_{ID[4:]}", f"{ID}, {OTHER}"]
    assert [garbled.trigger_id(form) for form in wrong] == wrong


def test_a_verdict_stands_with_a_garbled_id_and_a_null_reason():
    given = json.dumps({"trigger": ID[4:], "verdict": "Act", "reason": None})
    verdict = model_policy.verdicts(Reply("", (Call("1", "triage", given),)))[ID]
    assert (verdict.verdict, verdict.reason) == ("act", "no reason given")
