"""Search by meaning. Without it facts are still found by their words, so its faults are warnings."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial

from config.load import Config
from config.process import background
from memory.embeddings.embedders import Endpoint, Local, Unavailable, joined
from memory.search import Search
from ports.setup import Check, Finding, ok, skipped, warning
from spola.setup.doctor.paying import payer_for
from store.database import Database, StoreDown
from store.knowledge import fact_index

_REMEDY = 'Check the embeddings keys of [memory], or set memory.embeddings = "none" to search by words alone.'


def check(config: Config, database: Database, seconds: float) -> Check:
    search = Search(config, database)
    # An endpoint's SDK is imported here, so that the import does not use up the check's time.
    return Check("embeddings", partial(_tried, config, database, search, search.embedders, seconds * 0.8), _REMEDY)


def _tried(
    config: Config, database: Database, search: Search, embedders: Sequence[Local | Endpoint], patience: float
) -> Iterator[Finding]:
    keys = config.settings.memory
    if keys.embeddings == "none":
        yield skipped("embeddings", 'memory.embeddings is "none", so facts are found by their words alone')
        return
    with contextlib.suppress(StoreDown), database.unscoped() as tx:  # The store's own check tells of that.
        if not (fact_index.has_pgvector(tx) or fact_index.can_install_pgvector(tx)):
            yield warning("embeddings", "facts are found by their words alone", f"{fact_index.NO_PGVECTOR}.")
    if absent := [each.name for each in embedders if isinstance(each, Local) and each.needs_download]:
        untried = skipped("embeddings", f"not tried: the first fact downloads {' and '.join(absent)}")
        yield warning("embeddings", why, _REMEDY) if (why := search.last_failure.read()) else untried
        return
    payer = payer_for(config, database) if keys.embeddings == "endpoint" else None
    workspace = payer.workspace if payer else None
    try:
        with contextlib.closing(search):
            answer = background.start(lambda: [each.embed(["Is the build green?"], workspace) for each in embedders])
            vectors = joined(answer.result(patience))
    except (Unavailable, TimeoutError) as error:
        why = str(error) or "the embedding model was not ready in time"
        yield warning("embeddings", f"facts are found by their words alone: {why}", _REMEDY)
    else:
        yield ok("embeddings", f"{' with '.join(keys.embeddings_models)} gave {len(vectors.rows[0])} numbers")
