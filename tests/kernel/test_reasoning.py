"""What people get of a scripted model's words. That model is a test double."""

import json

import pytest

from kernel.models.base import Prompt
from kernel.models.caller import adapter_for
from store.tasks.entries import Note
from tests.doubles.model import APIS, call
from tests.doubles.server import Response
from tests.kernel.asking import TOOLS, choice_of

WITH_REASONING = {
    "<think>SECRET</think>The answer.": "The answer.",
    "\n<think>\nSECRET\n</think>\n\nThe answer.": "The answer.",
    "<THINKING>SECRET</THINKING> The answer.": "The answer.",
    '<thought type="plan">SECRET</thought>The answer.': "The answer.",
    "<reasoning>SECRET</reasoning>\n<think></think>The answer.": "The answer.",
    "[THINK]SECRET[/THINK]The answer.": "The answer.",
    "◁think▷SECRET◁/think▷The answer.": "The answer.",
    "<seed:think>SECRET</seed:think>The answer.": "The answer.",
    "<|channel>thought\nSECRET<channel|>The answer.": "The answer.",
    "SECRET\n</think>\n\nThe answer.": "The answer.",
    "SECRET </think> The answer.": "The answer.",
    "SECRET, so `x`.\n```\ny\n```\n</think>The answer.": "The answer.",
    "SECRET of the\n</think>\nTag them.": "Tag them.",
    "<think>SECRET</think>SECRET too</think>The answer.": "The answer.",
    "SECRET `a`</think>`a` it is.": "`a` it is.",
    '<think>SECRET "a"</think>"a" it is.': '"a" it is.',
    "<think> SECRET of the </think> The answer.": "The answer.",
    "<think>SECRET, and no end": "",
    "<think>SECRET, I say </think> yes": "yes",
    "<think>SECRET: emit <think>x</think> first. SECRET</think>Emit <think>x</think> first.": "Emit <think>x</think> first.",
    "<scratchpad>SECRET</scratchpad>The answer.": "The answer.",
    "    <think> SECRET, and no end": "",
    "The answer.\n<think>\nSECRET": "The answer.",
    "The answer. <think>SECRET": "The answer.",
    "One.<think>SECRET</think> Two. <think> SECRET </think>": "One. Two.",
    "<think>SECRET <think>SECRET</think> SECRET</think>The answer.": "The answer.",
    "<think>An open ``` fence, a ` and `</think>` SECRET</think>Use `<think>`.": "Use `<think>`.",
    "<think>SECRET</think>\n```xml\n<think>x</think>\n```": "```xml\n<think>x</think>\n```",
    "<|channel|>analysis<|message|>SECRET<|end|><|start|>assistant<|channel|>final<|message|>Yes.<|return|>": "Yes.",
    "SECRET<|end|><|start|>assistant<|channel|>final<|message|>The answer.": "The answer.",
    "<|start|>assistant<|channel|>analysis<|message|>SECRET": "",
    "analysisThe SECRET.assistantfinalThe answer.": "The answer.",
}
WHOLE = [
    "Strip `<think>` and `</think>` first.",
    "`<think>a</think>` is the form, or ``<think>`b`</think>``.",
    "Like this:\n```\n<think>\nplan\n</think>\n```\nThat is all.",
    "- Like this:\n  ~~~html\n  </think>\n  ~~~",
    "Like this:\n\n    <think>plan</think>\n\nThat is all.",
    "Like this:\r\n\r\n    <think>plan</think>\r\n",
    "Strip <code><think></code> first.",
    "Parse <think> first:\n```\n<think>plan</think>\n```",
    "Cut off:\n```\n<think>plan</think>",
    "The parser drops the <think> block and the closing </think> tag.",
    'It splits at "</think>", and wraps reasoning in <think> and </think>.',
    "Handle <think> in the parser",
    "Strip <think>…</think> from replies",
    "Models emit <think>plan</think>. Set <reasoning>high</reasoning>",
    "I removed a stray </think> from the output.",
    "Drop unclosed <think>s, and keep the rest.",
    "  I think <b>so</b>; [think about it](https://example.com), [THINK](https://example.com).\n",
    "analysis of the logs shows nothing",
]


def asking(model, api="openai-chat"):
    adapter = adapter_for(choice_of(model, api))
    return lambda: adapter.complete(Prompt("Be brief.", TOOLS, [Note("go")], "key"), 100)[0]


@pytest.mark.parametrize("api", APIS)
def test_w1_a_reply_holds_the_answer_alone(model, api):
    ask = asking(model, api)
    for said, answer in (WITH_REASONING | {text: text for text in WHOLE}).items():
        model.other = lambda prompt, said=said: said
        assert ask().text == answer, said


@pytest.mark.parametrize("api", APIS)
def test_w1_a_call_posts_no_reasoning_and_writes_files_as_given(model, api):
    said = "<think>SECRET</think>Fine."
    model.other = lambda prompt: [
        call("submit_review", body=said, comments=[{"path": "a", "body": said}]),
        call("start_worker", title=said, brief=said),
        call("write_file", path="a", content=said),
        call("notes__save", text=said),
    ]
    assert [json.loads(use.arguments) for use in asking(model, api)().calls] == [
        {"body": "Fine.", "comments": [{"path": "a", "body": "Fine."}]},
        {"title": "Fine.", "brief": "Fine."},
        {"path": "a", "content": said},
        {"text": said},
    ]


def test_w1_reasoning_in_fields_and_parts_is_not_the_answer(model):
    thoughts = [{"type": "thinking", "thinking": [{"type": "text", "text": "SECRET"}]}]
    thoughts += [{"type": "reasoning", "text": "SECRET"}, {"type": "text", "text": "SECRET", "thought": True}]
    messages = [
        ({"content": [*thoughts, {"type": "text", "text": "Yes."}]}, "Yes."),
        ({"content": [{"type": "text", "text": "<think>SECRET"}, {"type": "text", "text": "</think>Yes."}]}, "Yes."),
        ({"content": None, "reasoning_content": "SECRET"}, ""),
        ({"content": "Yes.", "reasoning": "SECRET"}, "Yes."),
        ({"content": "A SECRET plan.\n\nYes.", "reasoning_content": "A SECRET plan."}, "Yes."),
    ]
    ask = asking(model)
    for message, answer in messages:
        model.other = lambda prompt, message=message: Response({"choices": [{"message": message}]})
        assert ask().text == answer
    parts = [{"type": "reasoning_text", "text": "SECRET"}, {"type": "output_text", "text": "Yes."}]
    model.other = lambda prompt: Response({"output": [{"type": "message", "content": parts}]})
    assert asking(model, "openai")().text == "Yes."
