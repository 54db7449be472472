"""Recall at 5 of memory search, hybrid beside full text alone. Run: python -m bench.recall [tune|held-out]"""

import argparse

from bench.recall.stage import WORKSPACE, questions, staged
from memory.search import Query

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
    asked = questions(parser.parse_args().split)
    groups = {
        "all": asked,
        "in English": [question for question in asked if question.language == "en"],
        "in other languages": [question for question in asked if question.language != "en"],
    }
    with staged() as (database, search):

        def sources(text: str, hybrid: bool) -> list[str]:
            query = search.prepare(text, 20) if hybrid else Query(text)
            with database.tx(WORKSPACE) as tx:
                found = search.find(tx, query, ["team", "public"], 5)
            if found.shortfall:
                raise SystemExit(found.shortfall)
            return [fact.source for fact in found.facts]

        for name, hybrid in (("hybrid", True), ("full text alone", False)):
            hits = {question: question.fact in sources(question.text, hybrid) for question in asked}
            for group, members in groups.items():
                found = sum(hits[question] for question in members)
                print(f"{name}, {group}: recall at 5 is {found / len(members):.3f} ({found} of {len(members)})")
            silent = sum(not sources(text, hybrid) for text in UNRELATED)
            print(f"{name}: nothing found for {silent} of {len(UNRELATED)} unrelated questions")


if __name__ == "__main__":
    main()
