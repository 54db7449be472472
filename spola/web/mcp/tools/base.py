"""What all the tools share."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from spola.control.mcp_access import Credential
from spola.web.front import Front

Json = dict[str, Any]
Id = Annotated[str, Field(max_length=200)]
Session = Annotated[Id, Field(description="The id from open_session")]
ReadingSession = Annotated[
    Id | None, Field(description="Needed only to read private material, with the id of a private session")
]


class Call(BaseModel):
    # A misspelt `private` must not be passed over.
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]
    effect: ClassVar[Literal["reads", "adds", "destroys"]] = "reads"

    @abstractmethod
    def run(self, front: Front, credential: Credential) -> Json:
        """Raises a SpolaError that the caller may read, and then has changed nothing."""

    def patience(self, answer: Json) -> float:
        """For how many seconds, from its start, the call is repeated for a better answer than this."""
        return 0
