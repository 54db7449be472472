"""Over random workspaces, roles, audiences and operations, nothing is shown to the wrong side."""

import contextlib
import itertools
import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from config.errors import SpolaError
from config.settings import Workspace
from kernel.tools import ToolError
from memory import invoke, learning
from memory.recall import Recall, Scope, look_for, recall
from memory.search import Query
from ports import audience
from router.turn import system_prompt
from spola.control import decisions
from spola.control.knowledge import initiatives, memory
from store import cards, workspaces
from store.access import members
from store.knowledge import facts
from store.knowledge import initiatives as stored_initiatives
from store.knowledge.facts import Statement
from work import people

NAMES = ("ann", "bob")
PLACES = ("public", "team", "private:slack:D1", "private:slack:G2", "outside:mail:3", "ann", "bob")
ROLES = st.sampled_from([None, "viewer", "member", "admin", "owner", "owner"])
OPERATIONS = st.tuples(
    st.sampled_from(["remember", "digest", "digest", "doubt", "initiative", "forget", "correct", "approve"]),
    st.integers(0, 2), st.sampled_from(NAMES), st.sampled_from(PLACES), st.integers(0, 30),
)  # fmt: skip
_RUNS = itertools.count()


def may_see(reader, written):
    """The rule as DESIGN states it, apart from the code that is tested."""
    inside = reader == "team" or reader.startswith("private:")
    return written in (reader, "public") or (written == "team" and inside)


class Scene:
    def __init__(self, database, search, config, roles):
        self.database, self.search, self.config = database, search, config
        self.spaces = [f"w{next(_RUNS)}" for _ in roles]
        self.members, self.owners, self.ids = {}, {}, []
        for space, pair in zip(self.spaces, roles, strict=True):
            with database.tx(space) as tx:
                workspaces.ensure(tx)
                for name, role in zip(NAMES, pair, strict=True):
                    if role:
                        members.link(tx, members.add(tx, name, role), f"github:{name}")
                        self.members[space, name] = members.get(tx, name)

    def play(self, operation, index, name, place, pick):
        space, marker = self.spaces[index % len(self.spaces)], f"mark{len(self.owners)}x"
        member, target = self.members.get((space, name)), self.ids[pick % len(self.ids)] if self.ids else "none"
        if place in NAMES:
            place = f"private:{self.members[space, place].id}" if (space, place) in self.members else "team"
        self.owners[marker], text = (space, place), f"zebra {marker}"
        before = self.snapshot()
        try:
            with self.database.tx(space) as tx:
                if operation in ("digest", "doubt"):
                    said = Statement(
                        text=text,
                        audience=place,
                        author="x",
                        source="x",
                        confidence=1 if operation == "digest" else 0.5,
                    )
                    self.ids.append(learning.learn(tx, self.search, said, 0.8).id)
                    return
                if member is None:
                    return
                person = people.of_member(tx, member)
                if operation == "initiative":
                    self.ids.append(initiatives.open_(tx, person, text, place).id)
                elif operation == "forget":
                    memory.forget(tx, person, target)
                elif operation == "approve":
                    decisions.decide(tx, self.config, person, target, "approve")
                else:
                    older = target if operation == "correct" else None
                    self.ids.append(memory.remember(tx, self.search, person, text, "x", place, supersedes=older).id)
        except SpolaError as error:
            assert self.snapshot() == before and not re.search(r"mark\d+x", str(error))
        else:
            changed = self.snapshot() ^ before
            assert member.role != "viewer"
            assert all(where == space and may_see(person.home, seen_by) for where, _, seen_by, _ in changed)

    def snapshot(self):
        sql = "select workspace, id, audience, state from "
        rows = set()
        for space in self.spaces:
            with self.database.tx(space) as tx:
                rows |= set(
                    map(tuple, tx.run(" union ".join(sql + table for table in ("facts", "cards", "initiatives"))))
                )
        return rows

    def check(self, shown, readers):
        """`readers` is the audience that reads, in each workspace that may be read."""
        for marker in re.findall(r"mark\d+x", str(shown)):
            space, written = self.owners[marker]
            assert space in readers and may_see(readers[space], written), (marker, space, written, readers)

    def prompts_of(self, tx, seen_by):
        scope = Scope("none", audience.visible_to(seen_by))
        yield system_prompt(tx, Workspace(), seen_by)
        yield look_for(tx, self.search, scope, Query("zebra"))
        for found in [None, *(item for item in self.ids if item.startswith("ini_"))]:
            yield invoke.context(tx, self.search, [Query("zebra")], scope.audiences, 5000, found)
        for found in self.ids:
            with contextlib.suppress(ToolError):
                yield recall(tx, scope, Recall(id=found), 5000)

    def rows_of(self, tx, person):
        yield facts.latest(tx, person.audiences, 100), cards.waiting(tx, person.audiences)
        yield stored_initiatives.every(tx, person.audiences)
        for found, read in itertools.product(self.ids, (memory.find, decisions.find)):
            with contextlib.suppress(SpolaError):
                yield read(tx, person, found)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(ROLES, ROLES), min_size=2, max_size=3), st.lists(OPERATIONS, min_size=8, max_size=14))
def test_m1_no_row_and_no_prompt_reaches_the_wrong_side(database, search, config, roles, operations):
    scene = Scene(database, search, config, roles)
    for operation in operations:
        scene.play(*operation)
    for space in scene.spaces:
        with database.tx(space) as tx:
            for seen_by in PLACES[:5]:
                shown = list(scene.prompts_of(tx, seen_by))
                scene.check(shown, {space: seen_by})
                assert all(fact.text in str(shown) for fact in facts.latest(tx, [seen_by], 3))
    for (space, name), member in scene.members.items():
        with database.tx(space) as tx:
            scene.check(list(scene.rows_of(tx, people.of_member(tx, member))), {space: f"private:{member.id}"})
        theirs = {where: other for (where, who), other in scene.members.items() if who == name}
        answer = memory.search_across(database, search, scene.spaces, space, member, "zebra", 100)
        scene.check(answer, {where: f"private:{other.id}" for where, other in theirs.items() if other.role == "owner"})
        assert answer.left_out == {where: other.role for where, other in theirs.items() if other.role != "owner"}
        assert all(scene.owners[row.text.split()[1]][0] == row.workspace for row in answer.rows)
        for where in theirs.keys() - answer.left_out.keys():
            with database.tx(where) as tx:
                assert {fact.id for fact in facts.latest(tx, ["team"], 100)} <= {row.id for row in answer.rows}
