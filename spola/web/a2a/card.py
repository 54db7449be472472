"""The agent card. Only a caller with a key is told the workspace's agents."""

from collections.abc import Sequence
from importlib.metadata import version

from a2a import types
from a2a.utils.constants import PROTOCOL_VERSION_1_0

from config.agent_folders import Agent


def card_of(address: str, agents: Sequence[Agent]) -> types.AgentCard:
    bearer = types.HTTPAuthSecurityScheme(scheme="bearer", description="A key from `spola keys create --scope a2a`")
    general = types.AgentSkill(
        id="request", name="Request", tags=["software"],
        description="Takes a question or a task in plain words, and picks the agent that does it.",
    )  # fmt: skip
    skills = (
        types.AgentSkill(id=f"agent:{agent.name}", name=agent.name, description=agent.description, tags=["agent"])
        for agent in agents
    )
    return types.AgentCard(
        name="Spola",
        description="A software team's agent. It answers questions, investigates, and changes the team's repositories.",
        version=version("spola"),
        supported_interfaces=[
            types.AgentInterface(url=address, protocol_binding="JSONRPC", protocol_version=PROTOCOL_VERSION_1_0)
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"bearer": types.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[types.SecurityRequirement(schemes={"bearer": types.StringList()})],
        default_input_modes=["text/plain", "application/json"],
        default_output_modes=["text/plain"],
        skills=[general, *skills],
    )
