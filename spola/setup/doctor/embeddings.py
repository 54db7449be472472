"""Search by meaning. Without it facts are still found by their words, so its faults are warnings."""

import contextlib
import os
from collections.abc import Iterator
from functools import partial

from config import paths
from config.load import Config
from memory.embeddings.base import Embedder, Unavailable
from memory.embeddings.last_failure import LastFailure
from memory.embeddings.local import Local
from spola.setup.doctor.findings import Check, Finding, ok, skipped, warning
from spola.setup.doctor.paying import payer_for
from store.database import Database, StoreDown
from store.knowledge import fact_vectors

_REMEDY = 'Check the embeddings keys of [memory], or set memory.embeddings = "none" to search by words alone.'
# The first search creates the extension, where the server has it and the URL's own role may.
_CAN_INSTALL = """select exists (select from pg_available_extensions where name = 'vector' and installed_version is null)
                    and (select rolsuper from pg_roles where rolname = session_user)"""


def check(config: Config, database: Database, seconds: float) -> Check:
    keys, embedder = config.settings.memory, None
    if keys.embeddings == "endpoint":
        from memory.embeddings.endpoint import Endpoint

        embedder = Endpoint(config.settings, database)
    return Check("embeddings", partial(_tried, config, database, embedder, seconds * 0.8), _REMEDY)


def _tried(config: Config, database: Database, endpoint: Embedder | None, patience: float) -> Iterator[Finding]:
    keys = config.settings.memory
    if keys.embeddings == "none":
        yield skipped("embeddings", 'memory.embeddings is "none", so facts are found by their words alone')
        return
    with contextlib.suppress(StoreDown), database.unscoped() as tx:  # The store's own check tells of that.
        if not (fact_vectors.supported(tx) or tx.value(_CAN_INSTALL)):
            yield warning("embeddings", "facts are found by their words alone", f"{fact_vectors.MISSING}.")
    failure = LastFailure(config)
    if endpoint is None and (absent := [name for name in keys.embeddings_models if _not_fetched(name, config)]):
        untried = skipped("embeddings", f"not tried: the first fact downloads {' and '.join(absent)}")
        yield warning("embeddings", why, _REMEDY) if (why := failure.read()) else untried
        return
    payer = payer_for(config, database) if endpoint else None
    local = Local(keys.embeddings_models, config.folder, config.home)
    try:
        with contextlib.closing(local):
            vectors = (endpoint or local).embed(["Is the build green?"], patience, payer.workspace if payer else None)
    except Unavailable as error:
        yield warning("embeddings", f"facts are found by their words alone: {error}", _REMEDY)
    else:
        yield ok("embeddings", f"{' with '.join(keys.embeddings_models)} gave {len(vectors.rows[0])} numbers")


def _not_fetched(name: str, config: Config) -> bool:
    if name.startswith(("/", ".", "~")) or os.path.isdir(config.folder / name):
        return False
    return not (paths.cache_folder() / "models" / name.replace("/", "--") / "tokenizer.json").exists()
