"""Whether a shell script runs a command that a pattern names. It guards against mistakes; it cannot stop a disguise."""

import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

_OPERATORS = "();<>|&`\n"
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}
# Each runs a command that stands somewhere in its arguments, as words or as one string.
_LAUNCHERS = {
    "sh", "bash", "dash", "zsh", "ksh", "eval", "exec", "command", "builtin", "trap", "function", "coproc", "env", "sudo",
    "doas", "su", "time", "timeout", "nohup", "nice", "ionice", "setsid", "stdbuf", "flock", "watch", "xargs", "parallel",
    "find", "busybox", "ssh", "npx", "uv", "uvx", "poetry", "pipenv", "bundle",
}  # fmt: skip
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_DEEPEST = 6
_LONGEST = 200_000
_MOST_ARGUMENTS = 1000  # Of a launcher, since each may start a command.
UNCHECKED = "(too long or too deeply nested to check)"


class _TooMuch(Exception):
    pass


def first_match(patterns: Sequence[str], script: str) -> str | None:
    """A pattern's first word names the program. Its other words must come among the arguments, in their order.

    Past a limit the answer is UNCHECKED, so that a person looks.
    """
    try:
        for words in _commands(script.replace("\\\n", ""), _DEEPEST) if patterns else ():
            if found := next((pattern for pattern in patterns if _matches(pattern, words)), None):
                return found
    except _TooMuch:
        return UNCHECKED
    return None


def _matches(pattern: str, words: Sequence[str]) -> bool:
    program, *wanted = pattern.removesuffix(" *").split()
    arguments = iter(words[1:])
    if any(fnmatchcase(name, program) for name in (words[0], _program(words[0]))):
        return all(any(fnmatchcase(argument, word) for argument in arguments) for word in wanted)
    return pattern.startswith("*") and fnmatchcase(" ".join(words), pattern)


def _program(word: str) -> str:
    return word.rpartition("/")[2]


def _commands(script: str, depth: int) -> Iterator[list[str]]:
    """Lines are also read one by one, since an apostrophe in a comment or a here-document seems to open a quote."""
    if depth < 0 or len(script) > _LONGEST:
        raise _TooMuch
    for text in dict.fromkeys([script, *script.splitlines()]):
        pipeline = list(_split(text))
        feeds_a_shell = any(_program(words[0]) in _SHELLS and len(words) == 1 for words in pipeline)
        for words in pipeline:
            launches = _program(words[0]) in _LAUNCHERS or feeds_a_shell
            if launches and len(words) > _MOST_ARGUMENTS:
                raise _TooMuch
            for start in range(len(words) if launches else 1):
                yield words[start:]
            for word in words:
                if launches and len(word.split()) > 1:
                    yield from _commands(word, depth - 1)
                elif inner := re.search(r"\$\(|`", word):
                    yield from _commands(word[inner.end() :], depth - 1)


def _split(text: str) -> Iterator[list[str]]:
    """The simple commands, without their redirections and what stands before the program."""
    words: list[str] = []
    redirected = False
    for token in (*_tokens(text), ";"):
        if token and not token.strip(_OPERATORS):
            redirected = bool(re.fullmatch(r"&?[<>]+[&|]?", token))
            if redirected and words and words[-1].isdecimal():
                words.pop()
            elif words and not redirected:
                yield words
                words = []
        elif redirected and len(token.split()) < 2:
            redirected = False
        elif words or not (token in _KEYWORDS or _ASSIGNMENT.match(token)):
            words.append(token)
        elif "$(" in token or "`" in token:
            yield [":", token]


def _tokens(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        return list(lexer)
    except ValueError:
        return _tokens(re.sub(r"['\"\\]", "", text))
