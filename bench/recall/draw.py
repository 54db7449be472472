"""Draws the facts that tuning.tsv asks about, from those that no other question uses. Run: python -m bench.recall.draw"""

import random
from pathlib import Path

_FIRST_NOT_ENGLISH = "f0901"


def main() -> None:
    facts = dict(line.split("\t") for line in Path(__file__).with_name("facts.tsv").read_text().splitlines())
    used = {line.split("\t")[0] for line in Path(__file__).with_name("questions.tsv").read_text().splitlines()}
    free, draw = sorted(facts.keys() - used), random.Random(2)
    english = [name for name in free if name < _FIRST_NOT_ENGLISH]
    for name in sorted(draw.sample(english, 80) + draw.sample(free[len(english) :], 20)):
        print(name, facts[name], sep="\t")


if __name__ == "__main__":
    main()
