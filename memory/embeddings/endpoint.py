"""Embeddings from a configured endpoint, within the budget."""

import time
from collections.abc import Sequence
from dataclasses import replace

from config.settings import Settings
from config.tables.models import ModelChoice, Price
from kernel.context import tokens_in
from kernel.models.base import ModelError
from kernel.models.caller import OverBudget, Payer
from kernel.models.openai_embeddings import OpenAIEmbeddings
from kernel.models.prices import cost_of, pricing_for
from memory.embeddings.base import Unavailable, Vectors, checked
from store.database import Database
from store.spend import ModelCall, Usage
from work.budget import Ledger

_PAUSE_AFTER_FAILURE = 30
_TIMEOUT = 20
_SHORT = 200  # Characters, which any model takes.


class Endpoint:
    def __init__(self, settings: Settings, database: Database) -> None:
        keys, self._ledger, self._database = settings.memory, Ledger(settings.budget), database
        self._choice = ModelChoice(
            "memory", "openai", keys.embeddings_models[0], keys.embeddings_url,
            keys.embeddings_key.get_secret_value() if keys.embeddings_key else "none",
            None if keys.embeddings_price is None else Price(input=keys.embeddings_price, output=0),
        )  # fmt: skip
        self._api, self._price = OpenAIEmbeddings(self._choice), pricing_for(self._choice)
        self._not_before, self._problem = 0.0, ""

    def embed(self, texts: Sequence[str], workspace: str | None) -> Vectors:
        """After a failure, the endpoint is not called for a while."""
        if time.monotonic() < self._not_before:
            raise Unavailable(self._problem)
        try:
            rows = self._embed_in_parts(texts, workspace)
        except OverBudget as error:
            raise Unavailable(str(error)) from None
        except ModelError as error:
            self._problem = self._database.redact(f"the embeddings endpoint failed: {error.cause}")
            self._not_before = time.monotonic() + max(_PAUSE_AFTER_FAILURE, error.retry_after)
            raise Unavailable(self._problem) from None
        return checked(f"{self._choice.base_url} {self._choice.name}", rows, len(texts))

    def _embed_in_parts(self, texts: Sequence[str], workspace: str | None) -> list[list[float]]:
        """Halves a batch or a text that the endpoint rejects, so that one long fact cannot block the others."""
        try:
            return self._embed_within_budget(texts, workspace) if workspace else self._api.embed(texts, _TIMEOUT)[0]
        except ModelError as error:
            if error.kind not in ("overflow", "rejected") or (len(texts) == 1 and len(texts[0]) <= _SHORT):
                raise
        if half := len(texts) // 2:
            return self._embed_in_parts(texts[:half], workspace) + self._embed_in_parts(texts[half:], workspace)
        return self._embed_in_parts([texts[0][: len(texts[0]) // 2]], workspace)

    def _embed_within_budget(self, texts: Sequence[str], workspace: str) -> list[list[float]]:
        estimate, used, began = sum(map(tokens_in, texts)), Usage(), time.monotonic()
        payer = Payer(self._database, workspace)
        reservation = self._ledger.reserve(payer, self._price, estimate, 1)
        try:
            rows, counted = self._api.embed(texts, _TIMEOUT)
            used = replace(counted, input_tokens=counted.input_tokens or estimate)
            return rows
        except ModelError as error:
            used = error.billed(at_most=Usage(estimate))
            raise
        finally:
            call = ModelCall("memory", self._choice.name, used, cost_of(used, self._price), time.monotonic() - began)
            self._ledger.settle(payer, reservation, call)
