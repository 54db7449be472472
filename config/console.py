"""The [console] table."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from config.section import Section
from config.values import Duration, ProtectedAddress, Secret, expanded


class Oidc(Section):
    issuer: ProtectedAddress
    client_id: Annotated[str, Field(min_length=1)]
    client_secret: Secret | None = None  # A public client has none, and relies on PKCE.
    name: str = "single sign-on"  # On the button.


class Console(Section):
    session: Annotated[Duration, Field(le=366 * 86400)] = 12 * 3600
    experiences: Annotated[Path, AfterValidator(expanded)] = Path("experiences")  # From the data folder.
    banner: Annotated[str, Field(max_length=300)] = ""  # On every page.
    oidc: Oidc | None = None
