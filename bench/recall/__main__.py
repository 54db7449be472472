"""Recall at 5 of memory search, hybrid beside full text alone. Run: python -m bench.recall [tune|held-out]"""

import argparse
from collections.abc import Callable
from pathlib import Path

from bench.recall.stage import WORKSPACE, questions, staged
from config.settings import DEFAULT_MODEL
from memory.search import NOT_ENGLISH, Query, QuestionWords
from store.knowledge import fact_index, facts

# Model-written. No fact of the set bears on any of them.
UNRELATED = (
    "what is the capital of Mongolia?", "recipe for banana bread", "hi there!", "thanks", "who won the 1998 world cup",
    "how do whales sleep", "explain photosynthesis to a child", "best way to prune an apple tree",
    "is Pluto still a planet?", "tell me a joke about penguins", "Wie hoch ist der Mount Everest?",
    "Как приготовить борщ?", "猫はなぜ箱が好きですか", "Quel est le plus long fleuve d'Afrique ?",
    "Chi ha dipinto la Gioconda?", "熊猫喜欢吃竹子吗",
)  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", nargs="?", choices=("tune", "held-out"), default="held-out")
    parser.add_argument("--model", nargs="+", default=[DEFAULT_MODEL], help="one or a pair: hub names or full paths")
    parser.add_argument("--keep", type=Path, help="a folder in which the store is kept for the next run")
    options = parser.parse_args()
    asked = questions(options.split)
    groups = {
        "all": asked,
        "in English": [question for question in asked if question.language == "en"],
        "in other languages": [question for question in asked if question.language != "en"],
    }
    with staged(options.model, options.keep) as (database, search):

        def sources(query: Query) -> list[str]:
            with database.tx(WORKSPACE) as tx:
                found = search.find(tx, query, ["team", "public"], 5)
            if found.shortfall not in (None, NOT_ENGLISH):
                raise SystemExit(found.shortfall)
            return [fact.source for fact in found.facts]

        def best_by_words(text: str) -> list[str]:
            """However weak the match, as a search box would answer."""
            with database.tx(WORKSPACE) as tx:
                words = QuestionWords(tx, text, None)
                entries = sorted(fact_index.entries(tx, words.candidates(5)), key=lambda e: -words.match(e).score)
                return [fact.source for fact in facts.in_force(tx, [entry.fact_id for entry in entries[:5]], None)]

        ways: dict[str, Callable[[str], list[str]]] = {
            "hybrid": lambda text: sources(search.prepare(text, 20, WORKSPACE)),
            "full text alone": lambda text: sources(Query(text)),
            "full text alone, with no floor": best_by_words,
        }
        for name, way in ways.items():
            hits = {question: question.fact in way(question.text) for question in asked}
            for group, members in groups.items():
                found = sum(hits[question] for question in members)
                print(f"{name}, {group}: recall at 5 is {found / len(members):.3f} ({found} of {len(members)})")
            silent = sum(not way(text) for text in UNRELATED)
            print(f"{name}: nothing found for {silent} of {len(UNRELATED)} unrelated questions")


if __name__ == "__main__":
    main()
