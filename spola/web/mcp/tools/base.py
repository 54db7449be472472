"""What all the tools share."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from spola.control.access.mcp_access import Credential
from spola.web.front import Front

Json = dict[str, Any]
Id = Annotated[str, Field(max_length=200)]
Session = Annotated[Id, Field(description="The id from open_session")]
ReadingSession = Annotated[
    Id | None, Field(description="Needed only to read private material, with the id of a private session")
]


class Call(BaseModel):
    # A misspelt argument, such as `private`, must not be ignored.
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: ClassVar[str]
    effect: ClassVar[Literal["reads", "adds", "destroys"]] = "reads"

    @abstractmethod
    def run(self, front: Front, credential: Credential) -> Json:
        """Raises a SpolaError that the caller may read, and then has changed nothing."""

    def wait_seconds(self, answer: Json) -> float:
        """For how many seconds after its start the call is polled, given this answer."""
        return 0
