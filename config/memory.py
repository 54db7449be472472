"""The [memory] table."""

from typing import Annotated

from pydantic import Field

from config.embeddings import Embeddings
from config.values import Count, Duration


class Memory(Embeddings):
    tokens: Annotated[Count, Field(ge=200)] = 1500  # What Invoke may put in a prompt.
    writeback: bool = True
    confidence: Annotated[float, Field(ge=0, le=1)] = 0.8
    quiet_after: Duration = 120
    coherence: bool = True
    coherence_every: Duration = 86400
    loop_age: Duration = 14 * 86400
    initiative_age: Duration = 30 * 86400
