"""Who may see something. An audience is `public`, `team`, `private:PLACE` or `outside:PARTY`."""

PUBLIC = "public"
TEAM = "team"
TERMINAL = "private:cli"

# In SQL: the row is of one of `:audiences`. None stands for all of them.
SEEN = "coalesce(audience = any(cast(:audiences as text[])), true)"


def private(place: str) -> str:
    return f"private:{place}"


def outside(party: str) -> str:
    return f"outside:{party}"


def visible_to(audience: str) -> list[str]:
    """The audiences whose material may be shown to this one. A DM may read the team's; never the reverse."""
    if audience == TEAM or audience.startswith("private:"):
        return [audience, TEAM, PUBLIC]
    return [audience, PUBLIC]
