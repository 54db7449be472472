"""What a person sees when the model misbehaves as small ones do. The model is scripted: a test double."""

import json

import pytest

from config.settings import Workspace
from kernel.models import reply_text
from kernel.tools import spec_of
from router import missteps, model_policy
from router.actions import Actions
from store.tasks.entries import Call, Note, Reply, Result
from tests.doubles.model import call
from workers.harness.builtin import TextReplies
from workers.tools.reports import Report
from workers.tools.shell import Shell

ID, OTHER = "trg_abcdefgh2345", "trg_zzzzzzzz2345"
TOOLS = [*(tool.spec for tool in Actions({}, Workspace()).tools), spec_of("shell", Shell), spec_of("report", Report)]


def test_w3_each_misstep_ends_visibly_once_and_plain_text_is_the_answer(world):
    def written(found):
        return json.dumps({"name": "start_worker", "arguments": {"trigger": found, "title": "t", "brief": "b"}})

    blanks = {"repo": "null", "agent": "None", "initiative": "none", "deadline": "N/A", "read_only": "true"}
    scripts = {
        "written once": lambda found: [written(found), call("reply", trigger=found, text="Mended.")],
        "written always": lambda found: [written(found)] * 5,
        "invented": lambda found: [call("reply", trigger="trg_123", text="Lost."), "Sorry about that."],
        "garbled": lambda found: [call("reply", trigger=found[4:].upper(), text=4)],
        "recalls": lambda found: [call("recall", id=found)] * 5,
        "prose": lambda found: ["It is 4."],
        "recalls, then prose": lambda found: [call("recall", id="fct_none"), "It is 5."],
        "empty": lambda found: [[], "<tool_call>[]</tool_call>"],
        "empty once": lambda found: [" ", "It is 6."],
        "promises": lambda found: ["On it."] * 2,
        "boasts": lambda found: [
            [call("schedule", trigger=found, action="task", when="x"), call("reply", trigger=found, text="Scheduled.")],
            call("reply", trigger=found, text="When?"),
        ],
        "blanks": lambda found: [call("start_worker", trigger=found, title="Look", brief="b", **blanks)],
    }
    moves = []

    def router(prompt):
        moves.extend(move for t in prompt.batch for move in scripts[t.text.split("#")[1]](t.id))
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
        "invented": ["Sorry about that.\n\nAn action of mine failed, so nothing was done."],
        "garbled": ["4"],
        "recalls": [f"{sorry} kept looking things up, and gave no answer. Please ask again."],
        "prose": ["It is 4."],
        "recalls, then prose": ["It is 5."],
        "empty": [f"{sorry} gave no answer. Please ask again."],
        "empty once": ["It is 6."],
        "promises": ["On it.\n\nCorrection: no Worker was started, so nothing is under way."],
        "boasts": ["When?"],
    }
    assert world.sql("select repo from workers") == ["acme/shop"]
    assert world.sql("select id from initiatives") == []


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        ('<tool_call>[{"name": "answer"', True),
        ('I will run them.\n<function_calls>\n<invoke name="shell">', True),
        ('[TOOL_CALLS]shell[ARGS]{"command": "ls"}', True),
        ("<｜tool▁calls▁begin｜>", True),
        ('shell("pytest -q")', True),
        ('Calling `shell` {"command": "pytest"}', True),
        ('{"tool": "shell", "args": {"command": "ls"}}', True),
        ('{"status": "done", "text": "Fixed."}', True),
        ("<shell>\n<command>ls</command>\n</shell>", True),
        ("Action: shell\nAction Input: ls", True),
        ("tool: shell\ncommand: ls", True),
        ('<tool name="shell"><param name="command">ls</param></tool>', True),
        ('[Calling tool shell with command="ls"]', True),
        ('I will run:\n```json\n{"command": "pytest"}\n```', True),
        ('[TOOL_CALL]\n{tool => "shell"}', True),
        ('<|channel|>commentary to=shell <|message|>{"command":"ls"}', True),
        ('{"tool": "bash", "args": {"cmd": "ls"}}', True),
        ('```json\n{"name": "run_tests", "input": {}}\n```', True),
        ("<tool_code>print(1)</tool_code>", True),
        ("The report status: green. The shell command = what you typed.", False),
        ('Add this:\n```json\n{"name": "shop", "command": "make"}\n```', False),
        ('The endpoint returns {"status": "ok"}, and report(rows) prints it.', False),
        ('```json\n{"name": "shop", "trigger": "push"}\n```', False),
        ('```json\n{"trigger": "x", "text": "Paris"}\n```', True),
        ('{"name": "recall", "parameters": {"query": "x"}}', True),
        ('reply(trigger="x", text="Paris")', True),
        ("<function=reply>", True),
        ('It returns:\n```json\n{"id": 1}\n```', False),
        ("<tool_call>[]</tool_call>", False),
        ("No reply is needed for this trigger: it is thanks.", False),
        ("", False),
    ],
)
def test_w2_a_call_written_as_text_is_told_from_words(text, is_call):
    assert reply_text.holds_call(text, TOOLS) == is_call
    assert not (is_call and reply_text.words_of(Reply(text), TOOLS))


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        (["It is in cart.py. Let me know if you want it fixed."] * 2, "It is in cart.py. Let me know if you want it fixed."),
        (["Let me look at cart.py.", "It rounds twice."], "It rounds twice."),
        (["It rounds twice.", ""], "It rounds twice."),
        (["It rounds twice.", "That is all."], "It rounds twice.\n\nThat is all."),
        (["Now let me run the tests."] * 2, ""),
        (["It rounds twice.", "Next, I'll check test_cart.py"], ""),
        (["Here is the plan:"] * 2, ""),
        (["It rounds twice.", 'shell(command="ls")'], ""),
    ],
)  # fmt: skip
def test_w2_only_an_answer_stands_in_for_a_report(said, answer):
    remarks = TextReplies(TOOLS)
    for text in said:
        assert not remarks.are_final
        remarks.replies.append(Reply(text))
    assert (remarks.are_final, remarks.no_report().answer) == (True, answer)
    assert "shell(" not in remarks.no_report().failure()


def test_a_failure_counts_only_for_its_own_trigger_and_turn():
    failed = [Note("batch"), Reply("", (Call("1", "reply", json.dumps({"trigger": ID})),)), Result("1", "Error", True)]
    assert "not valid" in missteps.problem([*failed, Reply("")], {OTHER}, TOOLS)
    assert missteps.problem([*failed, Reply("")], {ID}, TOOLS) is None
    assert missteps.problem([*failed, Note("the next batch"), Reply("")], {OTHER}, TOOLS) is None


def test_the_form_of_an_id_is_forgiven_and_its_letters_are_not():
    forms = [f" {ID}\n", ID.upper(), ID[4:], f'"{ID}"', f'<trigger id="{ID}">', ID.replace("_", "-")]
    forms.append(f"<trigger id='{ID}' from='Member One' via='slack' thread='thr_6mgd94qfvnhw' channel='general'>")
    assert {missteps.trigger_id(form) for form in forms} == {ID}
    wrong = [ID[:-1], f"{ID}6", f"thr_{ID[4:]}", f"{ID}, {OTHER}"]
    assert [missteps.trigger_id(form) for form in wrong] == wrong


def test_a_verdict_stands_with_a_garbled_id_and_a_null_reason():
    given = json.dumps({"trigger": ID[4:], "verdict": "Act", "reason": None})
    verdict = model_policy.verdicts(Reply("", (Call("1", "triage", given),)))[ID]
    assert (verdict.verdict, verdict.reason) == ("act", "no reason given")
