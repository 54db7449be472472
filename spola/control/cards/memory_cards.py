"""Deciding the cards that change memory: a doubtful fact, an edit to a prompt, a finding."""

from config.errors import SpolaError
from memory import evolve, findings
from spola.control.cards.decision import Decision, Result
from store.knowledge import facts, prompts
from store.knowledge.facts import Statement


def decide_fact(decision: Decision) -> Result:
    if not decision.approved:
        return "rejected", None
    tx, proposal = decision.tx, decision.card.proposal
    older = facts.in_force(tx, proposal["supersedes"], None)
    if len(older) != len(proposal["supersedes"]):
        raise SpolaError(f"{decision.card.id} is stale: the fact that it would replace has changed since. Reject it")
    return "approved", f"Remembered as {facts.add(tx, Statement(**proposal['fact']), older).id}."


def decide_prompt(decision: Decision) -> Result:
    if not decision.approved:
        return "rejected", None
    tx, card, name = decision.tx, decision.card, decision.card.proposal["name"]
    prompts.lock(tx, name)
    base, last = evolve.base_of(tx, name), prompts.latest(tx, name)
    if (last.version if last else 0, base) != (card.proposal["version"], card.proposal["base"]):
        raise SpolaError(f"{card.id} is stale: the prompt of {name} has changed since it was made. Reject it")
    added = prompts.add(tx, name, card.proposal["text"], base, decision.by.name, card.id)
    evolve.outdate_others(tx, name, card.id)
    return "approved", f"It is version {added.version} of {name}."


def decide_finding(decision: Decision) -> Result:
    if not decision.approved:
        return "rejected", None
    return "approved", findings.apply(decision.tx, decision.card, decision.action)
