"""The [memory] table."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from config.section import Section
from config.values import Count, Dollars, Duration, Folded, ProtectedAddress, Secret

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

Name = Annotated[str, Field(min_length=1)]
Prefix = Annotated[str, StringConstraints(strip_whitespace=False)]


class Embeddings(Section):
    """The keys that say where embeddings come from."""

    embeddings: Annotated[Literal["local", "endpoint", "none"], Folded] = "local"
    embeddings_model: Name | tuple[Name, Name] = DEFAULT_MODEL  # Of a pair, each gives half of the cosine.
    embeddings_url: ProtectedAddress | None = None
    embeddings_key: Secret | None = None
    embeddings_price: Dollars | None = None  # For a million tokens.
    embeddings_floor: Annotated[float, Field(gt=0, lt=1)] = 0.3  # The cosine below which two texts are unrelated.
    embeddings_query_prefix: Prefix = ""
    embeddings_fact_prefix: Prefix = ""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.embeddings == "endpoint" and not {"embeddings_url", "embeddings_model"} <= self.model_fields_set:
            raise ValueError('embeddings = "endpoint" needs embeddings_url and embeddings_model')
        if self.embeddings == "local" and self.embeddings_url:
            raise ValueError('embeddings_url is used only with embeddings = "endpoint"; set that too')
        if self.embeddings == "endpoint" and len(self.embeddings_models) > 1:
            raise ValueError('embeddings = "endpoint" takes one embeddings_model, not a pair')
        return self

    @property
    def embeddings_models(self) -> tuple[str, ...]:
        return (self.embeddings_model,) if isinstance(self.embeddings_model, str) else self.embeddings_model


class Memory(Embeddings):
    tokens: Annotated[Count, Field(ge=200)] = 1500  # What Invoke may put in a prompt.
    writeback: bool = True
    confidence: Annotated[float, Field(ge=0, le=1)] = 0.8
    quiet_after: Duration = 120
    coherence: bool = True
    coherence_every: Duration = 86400
    loop_age: Duration = 14 * 86400
    initiative_age: Duration = 30 * 86400
