"""Embeddings from a configured endpoint, within the budget."""

import time
from collections.abc import Sequence
from dataclasses import replace

from config.settings import Settings
from config.tables.models import ModelChoice, Price
from kernel.context import tokens_in
from kernel.models.base import ModelError
from kernel.models.caller import Meter, OverBudget, Payer
from kernel.models.openai_compatible import OpenAIEmbeddings
from memory.embeddings.base import Unavailable, Vectors, checked
from store.database import Database
from work.budget import Ledger

_PAUSE_AFTER_FAILURE = 30
_TIMEOUT = 20
_SHORT = 200  # Characters, which any model takes.


class Endpoint:
    def __init__(self, settings: Settings, database: Database) -> None:
        keys, self._database = settings.memory, database
        key = keys.embeddings_key.get_secret_value() if keys.embeddings_key else "none"
        price = None if keys.embeddings_price is None else Price(input=keys.embeddings_price, output=0)
        choice = ModelChoice("memory", "openai-chat", keys.embeddings_models[0], keys.embeddings_url, key, price)
        self._choice = replace(choice, max_output=1, timeout=_TIMEOUT)
        self._api, self._meter = OpenAIEmbeddings(self._choice), Meter(self._choice, Ledger(settings.budget))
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
            if not workspace:
                return self._api.embed(texts)[0]
            payer = Payer(self._database, workspace)
            return self._meter.pay_for(lambda _: self._api.embed(texts), payer, sum(map(tokens_in, texts)))[0]
        except ModelError as error:
            if error.kind not in ("overflow", "rejected") or (len(texts) == 1 and len(texts[0]) <= _SHORT):
                raise
        if half := len(texts) // 2:
            return self._embed_in_parts(texts[:half], workspace) + self._embed_in_parts(texts[half:], workspace)
        return self._embed_in_parts([texts[0][: len(texts[0]) // 2]], workspace)
