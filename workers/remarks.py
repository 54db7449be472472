"""A Worker's replies that make no call. It is told once to go on or report; what it does next decides its end."""

import re
from collections.abc import Sequence

from kernel.models import written_calls
from kernel.models.base import ToolSpec
from store.tasks.entries import Reply

_MOST_WITHOUT_WORDS = 3
# The last sentence says what the model is about to do, or leads up to something that is not there.
_ANNOUNCEMENT = re.compile(
    r"(?:^|[.!?,;\n]\s*)(?:(?:now|next|then|first|so|ok|okay|and)\W+)*"
    r"(?:let me(?! know)|let['’]s|i['’]ll|i will|i need to|i should|i['’]m going to|i am going to|time to)\b"
    r"(?:[^.!?\n]|[.!?]\S){0,300}[.!]?$|(?::|\.\.\.|…)$",
    re.IGNORECASE,
)


class Remarks:
    """Those since the last call."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._tools, self._replies = tools, list[Reply]()

    def add(self, reply: Reply) -> None:
        self._replies.append(reply)

    def clear(self) -> None:
        self._replies.clear()

    def reminder(self, reply: Reply) -> str:
        if written_calls.holds_one(reply.text, self._tools):
            return "You wrote a call as text, so nothing was run. Go on with a real tool call, or end the task with `report`."
        return "Nobody sees plain text. Go on with a tool call, or end the task with `report` and your whole answer."

    @property
    def are_final(self) -> bool:
        return len(self._replies) >= (2 if self._words else _MOST_WITHOUT_WORDS)

    @property
    def _words(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (written_calls.words_of(r, self._tools) for r in self._replies))))

    @property
    def answer(self) -> str:
        """What it said, unless it ended on something that it still meant to do."""
        last = self._replies[-1]
        if last.ending != "complete" or written_calls.holds_one(last.text, self._tools):
            return ""
        answers = [text for text in self._words if not _ANNOUNCEMENT.search(text[-400:])]
        return "\n\n".join(answers) if self._words[-1:] == answers[-1:] else ""

    def failure(self, more: str = "") -> str:
        wrote_a_call = written_calls.holds_one(self._replies[-1].text, self._tools)
        cause = "it wrote its tool calls as text" if wrote_a_call else "it made no report"
        said = "Its last words were:\n\n" + "\n\n".join(self._words) if self._words else ""
        return "\n\n".join(filter(None, [f"The model stopped without a result: {cause}. {more}".strip(), said]))
