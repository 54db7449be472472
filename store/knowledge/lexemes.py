"""Turns text into the terms that are indexed and looked up, with PostgreSQL's stemmers and stop words.

A stem is tagged with its language. A fact is stemmed in the language that its stop words suggest, and a question in
every language, so the two meet whatever the question's language, and one language's stems never match another's.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from store.database import Tx

_LATIN = ("english", "german", "french", "spanish", "italian", "portuguese", "dutch", "swedish")
_OTHER_SCRIPTS = {"CYRILLIC": ("russian",), "GREEK": ("greek",), "ARABIC": ("arabic",)}
_MORE_STOP_WORDS = {  # Which PostgreSQL's lists leave out.
    "english": {"would", "could", "shall", "might", "must", "cannot", "also", "please"},
    "french": {"les", "ils", "elles", "cet", "cette", "ça", "où", "quel", "quelle", "quoi", "comment", "pourquoi"},
    "german": {"wer", "wann", "warum"},
    "spanish": {"cómo", "cuál", "cuándo", "dónde", "quién"},
}
_HAN, _HIRAGANA = "\u3005\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f", "\u3041-\u309f"
# With Thai, Lao, Burmese, Khmer, katakana, and Hangul, whose particles stick to their words.
_UNSPACED = re.compile(
    f"[{_HAN}{_HIRAGANA}\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u30a1-\u30fa\u30fc-\u30ff\uac00-\ud7a3]+"
)
_PARTICLES = re.compile("[的了是吗呢吧在和のはをがにへ]|什么|怎么|我们|[" + _HIRAGANA + "]{2,}")
_PART = r"(?:[^\W_]|[\u0900-\u0963\u0966-\u0dff])+"  # `\w` leaves out the vowel signs of Indic scripts.
_WORD = re.compile(rf"{_PART}(?:[-_./]{_PART})*(?:\+\+|#)?")
_IDENTIFIER = re.compile(r"[_+#]|[a-z]{2}\.[a-z]{2}|[a-z].*\d")
_ACCENTS = re.compile("(?<=[a-z\u0370-\u03ff])[\u0300-\u036f]+|(?<=\u0435)\u0308")
_PLAIN_LETTERS = str.maketrans({"ß": "ss", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "œ": "oe", "æ": "ae"})
_LONGEST = 80


@dataclass(frozen=True)
class Word:
    """A word of a question. A fact has it if it has any of its terms."""

    terms: frozenset[str]
    identifier: bool = False
    name: bool = False  # It has a capital inside a sentence.


@dataclass(frozen=True)
class Question:
    words: list[Word]
    english: bool  # As far as its script and its stop words show.


def of_fact(tx: Tx, text: str) -> list[str]:
    plain, literal = _split(text)
    stems = _stems(tx, plain)
    likely, sure = _languages(stems)
    # One stop word may be a name: Ben and Dan are Dutch ones.
    names = set() if sure else {word.lower() for word in plain if word[0].isupper()}
    terms = {f"={word}" for word in literal} | {f"={sign}" for sign in re.findall(f"[{_HAN}]", "".join(literal))}
    for word, by_language in stems.items():
        if not _is_stop(by_language, likely - set(_LATIN[1:]) if word in names else likely):
            wanted = likely | (set() if sure else {"english"})
            terms.update(_tagged(by_language, wanted & by_language.keys() or by_language))
    return sorted(terms)


def of_question(tx: Tx, text: str) -> Question:
    plain, literal = _split(text)
    stems = _stems(tx, plain)
    likely, sure = _languages(stems)
    words = [Word(frozenset({f"={word}"}), bool(_IDENTIFIER.search(word))) for word in literal]
    # Only in English does a capital mark a name. German has one on every noun.
    capitals = re.findall(r"(?<=[^\W_] )[^\W\d_]{2,}", text) if "english" in likely else []
    names = {word.lower() for word in capitals if word[0].isupper()}
    words += (
        Word(_tagged(by_language, by_language), name=word in names)
        for word, by_language in stems.items()
        if not _is_stop(by_language, likely if sure else likely - set(_LATIN[1:]))
    )
    kept: list[Word] = []
    seen: set[str] = set()
    for word in words:  # `deploy` and `deploys` count once.
        if word.terms and not word.terms & seen:
            kept.append(word)
        seen |= word.terms
    letters = re.findall(r"[^\W\d_]", text)
    return Question(kept, ("english" in likely or not sure) and sum(map(str.isascii, letters)) >= 0.9 * len(letters))


def _unaccented(word: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", word))).translate(_PLAIN_LETTERS)


def _split(text: str) -> tuple[list[str], list[str]]:
    """Words to stem, and literal terms: identifiers, numbers, and pairs of characters of scripts without spaces."""
    text = re.sub(r"(?i)\b\w+n['’]t\b|['’](?:s|ll|re|ve|d|m)\b", " ", unicodedata.normalize("NFKC", text))
    plain, literal = list[str](), list[str]()
    for run in _UNSPACED.findall(_PARTICLES.sub(" ", text)):
        literal += [run[at : at + 2] for at in range(len(run) - 1)] or re.findall(f"[{_HAN}]", run)
    for word in _WORD.findall(_UNSPACED.sub(" ", text)):
        parts = [part[:_LONGEST] for part in re.findall(_PART, word)]
        if parts != [word]:
            literal.append(_unaccented(word.lower())[:_LONGEST])
        for part in parts:
            if part.isalpha() and _stemmers(part):
                plain.append(part)
            else:
                literal.append(_unaccented(part.lower()))
    return plain, list(dict.fromkeys(literal))


def _stemmers(word: str) -> Sequence[str]:
    script = unicodedata.name(word[0], "").partition(" ")[0]
    return _LATIN if script == "LATIN" else _OTHER_SCRIPTS.get(script, ())


def _stems(tx: Tx, words: Iterable[str]) -> dict[str, dict[str, set[str]]]:
    """Each word's stems in each language of its script, as written and without accents. A stop word has none."""
    asked = [(word, language) for word in dict.fromkeys(map(str.lower, words)) for language in _stemmers(word)]
    rows = tx.run(
        """select ts_lexize(stemmer, word), ts_lexize(stemmer, nullif(bare, word))
           from unnest(string_to_array(:words, ' '), string_to_array(:bare, ' '), string_to_array(:languages, ' '))
                    with ordinality asked (word, bare, language, place),
                cast('pg_catalog.' || language || '_stem' as regdictionary) stemmer order by place""",
        words=" ".join(word for word, _ in asked), bare=" ".join(_unaccented(word) for word, _ in asked),
        languages=" ".join(language for _, language in asked),
    )  # fmt: skip
    stems: dict[str, dict[str, set[str]]] = defaultdict(dict)
    for (word, language), (written, bare) in zip(asked, rows, strict=True):
        is_stop = not written or word in _MORE_STOP_WORDS.get(language, ())
        stems[word][language] = set() if is_stop else set(map(_unaccented, written + (bare or [])))
    return stems


def _languages(stems: dict[str, dict[str, set[str]]]) -> tuple[set[str], bool]:
    """Those with the most stop words in the text, and whether there were enough to tell."""
    votes = Counter(language for found in stems.values() for language in _LATIN if found.get(language) == set())
    most = max(votes.values(), default=0)
    return {language for language in _LATIN if votes[language] == most} | {"russian"}, most >= 2


def _is_stop(by_language: dict[str, set[str]], languages: Iterable[str]) -> bool:
    return any(by_language.get(language) == set() for language in languages)


def _tagged(by_language: dict[str, set[str]], languages: Iterable[str]) -> frozenset[str]:
    return frozenset(f"{language[:2]}:{stem}" for language in languages for stem in by_language[language])
