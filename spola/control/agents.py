"""Installing, updating and removing agents."""

from spola.control.decision import Decision, Result


def decide(decision: Decision) -> Result:
    raise NotImplementedError
