"""The clouds whose own APIs and credentials Spola does not speak. Their compatible addresses work like any other."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class _Cloud:
    name: str
    word: str  # As somebody would write it for `api`.
    hosts: str
    compatible_paths: str


_CLOUDS = (
    _Cloud("Amazon Bedrock", "bedrock|aws", r"bedrock.*\.amazonaws\.com$", "/v1|/anthropic"),
    _Cloud("Google Vertex AI", "vertex", r"aiplatform\.googleapis\.com$", "/endpoints/"),
    _Cloud(
        "Azure", "azure|foundry", r"\.(openai|cognitiveservices|services\.ai)\.azure\.com$", "/v1|/anthropic|/models"
    ),
)


def _unsupported(cloud: _Cloud) -> ValueError:
    return ValueError(
        f"names {cloud.name}, whose own API and credentials are not supported. Use the vendor's API, or a gateway or "
        'an OpenAI-compatible address that takes an API key, with api = "openai-chat"'
    )


def supported_api(value: object) -> object:
    for cloud in _CLOUDS:
        if isinstance(value, str) and re.search(cloud.word, value, re.IGNORECASE):
            raise _unsupported(cloud)
    return value


def supported_address(value: str) -> str:
    parts = urlsplit(value)
    for cloud in _CLOUDS:
        if re.search(cloud.hosts, parts.hostname or "") and not re.search(cloud.compatible_paths, parts.path):
            raise _unsupported(cloud)
    return value
