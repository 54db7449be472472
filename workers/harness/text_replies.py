"""A model's replies that call no tool. It is reminded once to go on or report, and after that its run ends."""

import re
from collections.abc import Sequence

from kernel.models import reply_text
from kernel.models.base import ToolSpec
from store.tasks.entries import Reply
from workers.harness.base import NoReport

_MOST_WITHOUT_WORDS = 3
# The last sentence says what the model is about to do, or leads up to something that is not there.
_ANNOUNCEMENT = re.compile(
    r"(?:^|[.!?,;\n]\s*)(?:(?:now|next|then|first|so|ok|okay|and)\W+)*"
    r"(?:let me(?! know)|let['’]s|i['’]ll|i will|i need to|i should|i['’]m going to|i am going to|time to)\b"
    r"(?:[^.!?\n]|[.!?]\S){0,300}[.!]?$|(?::|\.\.\.|…)$",
    re.IGNORECASE,
)


class TextReplies:
    """The replies since the last call."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools, self._replies = tools, list[Reply]()

    def add(self, reply: Reply) -> None:
        self._replies.append(reply)

    def clear(self) -> None:
        self._replies.clear()

    def reminder(self, reply: Reply) -> str:
        if reply_text.holds_call(reply.text, self._tools):
            return "You wrote a call as text, so nothing was run. Go on with a real tool call, or end the task with `report`."
        return "Nobody sees plain text. Go on with a tool call, or end the task with `report` and your whole answer."

    @property
    def are_final(self) -> bool:
        return len(self._replies) >= (2 if self._words else _MOST_WITHOUT_WORDS)

    @property
    def _words(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (reply_text.words_of(r, self._tools) for r in self._replies))))

    def no_report(self) -> NoReport:
        """The text counts as an answer unless it ends by announcing a next step."""
        last, words = self._replies[-1], self._words
        wrote_a_call = reply_text.holds_call(last.text, self._tools)
        answers = [text for text in words if not _ANNOUNCEMENT.search(text[-400:])]
        has_answered = last.ending == "complete" and not wrote_a_call and words[-1:] == answers[-1:]
        cause = "it wrote its tool calls as text" if wrote_a_call else "it made no report"
        return NoReport(cause, "\n\n".join(words), "\n\n".join(answers) if has_answered else "")
