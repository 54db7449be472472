from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from config.tables.models import Models, choose
from kernel import context
from kernel.models.base import Prompt
from kernel.models.prices import pricing_for
from store.spend import Usage
from store.tasks.entries import Call, Compaction, Note, Reply, Result

sizes = st.integers(0, 30_000)


@st.composite
def conversations(draw):
    messages = [Note("x" * draw(sizes))]
    for step in range(draw(st.integers(0, 8))):
        calls = tuple(Call(f"{step}-{n}", "shell", "x" * draw(sizes)) for n in range(draw(st.integers(0, 3))))
        messages += [Reply("", calls, native=[{"type": "thinking"}]), *(Result(c.id, "x" * draw(sizes)) for c in calls)]
        messages += [Note("x" * draw(sizes))] if not calls or draw(st.booleans()) else []
    return [*messages, Note("PENDING")]


@given(conversations(), st.integers(2000, 50_000), st.sampled_from([None, "a summary " * 9000]))
def test_a2_a3_a_compaction_is_whole_fits_and_keeps_the_pending_message(messages, room, summary):
    for _ in range(2):
        old, kept = context.split(messages, room)
        assert old + kept == messages
        messages = list(context.compact("pinned " * 9000, summary, kept, room).messages)
        assert context.is_whole(messages)
        assert sum(map(context.size_of, messages)) < room
        assert messages[-1].text == "PENDING"
        assert not any(message.native for message in messages if isinstance(message, Reply))


def test_a_call_without_its_result_is_not_whole():
    reply = Reply("", (Call("1", "shell", "{}"),))
    assert not context.is_whole([Note("a"), reply, Note("b"), Result("1", "late")])
    assert not context.is_whole([Note("a"), Result("1", "stray")])


@given(conversations(), st.data())
def test_a_transcript_that_grows_keeps_its_size_and_knows_whether_it_is_whole(messages, data):
    messages = [replace(m, tokens=data.draw(sizes)) if isinstance(m, Reply) else m for m in messages]
    transcript = context.messages_of([Note("gone"), Compaction(tuple(messages[:1]))])
    blank = Prompt("x" * 300, [], (), "key")
    size = context.size_of_prompt(blank) + context.size_of(messages[0])
    for message, following in zip(messages[1:], [*messages[2:], None], strict=True):
        transcript = context.messages_of([*transcript, message])
        size = max(size + context.size_of(message), getattr(message, "tokens", 0))
        assert context.size_of_prompt(replace(blank, messages=transcript)) == size
        assert context.is_whole(transcript) == (not isinstance(following, Result))
    assert list(transcript) == messages
    assert not context.is_whole([*transcript, Result("stray", ""), Note("later")])


def test_reasoning_is_dropped_up_to_the_last_reply_of_another_prefix():
    replies = [Reply("", native=[{"n": n}], prefix=prefix) for n, prefix in enumerate("abaa")]
    assert [reply.native for reply in context.bound_to("a", replies)] == [[], [], [{"n": 2}], [{"n": 3}]]


@pytest.mark.parametrize("key", ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"])
@pytest.mark.parametrize("role", ["router", "worker"])
def test_every_default_model_has_a_price_and_cached_input_costs_less(key, role):
    price = pricing_for(choose(Models(), role, {key: "k"}))
    assert price(Usage(10_000, 0, 0, 100)) > price(Usage(10_000, 9000, 0, 100)) > 0


@pytest.mark.parametrize(("api", "dollars"), [("anthropic", 4.5), ("openai", 4)])
def test_a_price_from_the_settings_counts_the_surcharge_on_writing_anthropics_cache(api, dollars):
    given = {"api": api, "name": "some-model", "api_key": "k", "price": {"input": 2, "output": 10, "cached": 0.2}}
    price = pricing_for(choose(Models.model_validate({"default": given}), "worker", {}))
    assert price(Usage(input_tokens=2_000_000, cache_write_tokens=1_000_000)) == dollars
