from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import chat_context
from memory.chat import Said, rank

START = datetime(2026, 1, 5, 9, tzinfo=UTC)
NAMES = {"U1": ("kim.lee", "Kim Lee"), "U2": ("will",), "U3": ("Zoë",)}


def said(key, author, text, minute=0, thread=None):
    return Said(key, author, NAMES.get(author, ()), text, START + timedelta(minutes=minute), thread)


def chatter(count, minute=0, text="lunch is here"):
    return [said(f"chatter{number}", f"U9{number % 7}", text, minute) for number in range(count)]


@pytest.mark.parametrize(
    "text", ["@U1 yes", "@kim.lee yes", "kim.lee: yes", "yes it is, Kim.", "KIM, yes", "kim.le: yes"]
)
def test_a_name_in_any_form_points_at_its_owner(text):
    earlier = [said("asked", "U1", "is staging down?"), *chatter(30)]
    assert rank(said("new", "U3", text), earlier)[0] == "asked"
    assert "asked" not in rank(said("new", "U3", "yes"), earlier)


def test_a_named_person_is_answered_the_next_day():
    earlier = [said("asked", "U3", "is staging down?"), *chatter(30, minute=1440)]
    assert "asked" in rank(said("new", "U1", "zoë: it is back", minute=1441), earlier)


def test_a_name_that_is_an_ordinary_word_counts_only_where_it_is_a_name():
    earlier = [said("by will", "U2", "morning"), *chatter(30, text="we will eat")]
    assert "by will" not in rank(said("new", "U1", "that will do"), earlier)
    assert rank(said("new", "U1", "@will hello"), earlier)[0] == "by will"


def test_a_reply_with_no_name_goes_to_whoever_spoke_to_its_author():
    earlier = [said("asked", "U3", "@U1 which version?"), *chatter(12)]
    assert rank(said("new", "U1", "the one from last week"), earlier)[0] == "asked"
    assert "asked" not in rank(said("new", "U2", "the one from last week"), earlier)


def test_rare_words_tie_strangers_together():
    earlier = [said("topic", "U3", "the invoice exporter hangs"), *chatter(30)]
    assert rank(said("new", "U1", "invoices hang in my exporter too"), earlier)[0] == "topic"


def test_its_own_thread_comes_first_with_the_root_however_long():
    replies = [said(f"reply{number}", "U2", "hm", thread="root") for number in range(9)]
    earlier = [said("root", "U2", "a plan"), *replies, said("outside", "U3", "@U1 hello?")]
    assert rank(said("new", "U1", "Zoë: yes", thread="root"), earlier, 3) == ["reply8", "root", "reply7"]


def test_notices_take_no_place():
    notices = [said(f"joined{number}", f"U8{number}", f"@U8{number} has joined the channel") for number in range(9)]
    assert rank(said("new", "U1", "yes"), [said("asked", "U3", "anyone?"), *notices]) == ["asked"]


@given(st.lists(st.tuples(st.sampled_from([*NAMES, ""]), st.text(max_size=30)), min_size=1), st.integers(0, 30))
def test_any_chat_gives_distinct_earlier_ids_up_to_the_limit(lines, limit):
    *earlier, message = [said(str(number), author, text) for number, (author, text) in enumerate(lines)]
    found = rank(message, earlier, limit)
    assert len(set(found)) == len(found) <= limit
    assert set(found) <= {item.id for item in earlier}


@pytest.mark.parametrize("form", chat_context.FORMS)
def test_the_public_chat_has_what_a_reply_answers_among_the_first_five(shared, form):
    logs = sorted((shared / "chat").glob("*.ascii.txt"))
    cases = [case for log in logs for case in chat_context.replies(log, chat_context.FORMS[form])]
    assert chat_context.hits(rank, cases) / len(cases) >= 0.94
