import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from integrations.slack.markup import parts, render


def test_s7_code_is_unchanged_a_table_is_readable_and_nobody_is_pinged():
    markdown = (
        "```python\ndef f(**kw): return a**2 < b\n```\n\n"
        "| Job | Log |\n|---|---|\n| lint | [run 4](https://ci.example/4?a=1&b=2) |\n\n"
        "> ERROR <!channel> ask <@U123>"
    )
    assert render(markdown) == (
        "```\ndef f(**kw): return a**2 &lt; b\n```\n\n"
        "• Job: lint · Log: <https://ci.example/4?a=1&amp;b=2|run 4>\n\n"
        "> ERROR &lt;!channel&gt; ask &lt;@U123&gt;"
    )


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("# Title **now**\n**bold** *slanted* ~~gone~~", "*Title now*\n\n*bold* _slanted_ ~gone~"),
        ("see __init__.py and snake_case_name and `a<b`", "see __init__.py and snake_case_name and `a&lt;b`"),
        ("total = price*qty*tax and a**2 + b**2", "total = price*qty*tax and a**2 + b**2"),
        ("```it failed\ntwice\n```", "```\nit failed\ntwice\n```"),
        ("[docs]: https://example.com/x", "[docs]: https://example.com/x"),
        ("- one\n  - inner\n\n3. three", "• one\n    • inner\n\n3. three"),
        ("[all](!channel) [me](@U1) &lt;", "all me &amp;lt;"),
        ("https://example.com/a_b_c/pull/1", "https://example.com/a_b_c/pull/1"),
    ],
)
def test_markdown_becomes_mrkdwn(markdown, mrkdwn):
    assert render(markdown) == mrkdwn


pieces = st.sampled_from(
    ["```\n", "\n", "word ", "<!here>", "<@U1>", "&", "x" * 150, "[a](https://b.example)", "- ", "> ", "`", "|"]
)


@given(st.lists(pieces, max_size=60).map("".join))
def test_s8_parts_fit_keep_their_fences_balanced_and_never_ping(markdown):
    cut = parts(render(markdown), limit=100)
    assert "".join(cut).count("x") >= markdown.count("x" * 150) * 150 or "```" in markdown or "|" in markdown
    for part in cut:
        assert len(part) <= 100
        assert part.split("\n").count("```") % 2 == 0
        assert not re.search("<[!@]", part)
