"""The keys of [memory] that say where embeddings come from."""

from typing import Annotated, Literal

from config.section import Section
from config.values import Folded


class Embeddings(Section):
    embeddings: Annotated[Literal["local", "endpoint", "none"], Folded] = "local"
