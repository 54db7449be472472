"""Every setting, with its type and default. docs/settings.md explains them."""

from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Literal, Protocol, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    create_model,
    field_validator,
    model_validator,
)

from config.approvals import Approvals
from config.console import Console
from config.environments import Environments
from config.mcp_servers import McpServer
from config.memory import Memory
from config.model_clouds import supported_address, supported_api
from config.model_headers import Headers
from config.operations import Retention, Telemetry
from config.remote_agents import RemoteAgent
from config.section import ChatTable, ForgeTable, Section
from config.spaces import Mode, Space
from config.values import (
    Count,
    Dollars,
    Duration,
    Folded,
    PlainName,
    Secret,
    TimeZone,
    WebAddress,
    Whole,
    expanded,
    shaped,
)
from config.workers import Workers

Api = Literal["anthropic", "openai", "openai-chat"]
ModelRole = Literal["router", "policy", "worker", "watchdog", "memory"]
WorkspaceName = Annotated[
    str, shaped(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", "a name of up to 63 letters, digits, hyphens and underscores")
]
T = TypeVar("T", bound=Section)


class Server(Section):
    host: str = "127.0.0.1"
    port: Annotated[Count, Field(le=65535)] = 8420
    public_url: WebAddress | None = None  # How people and other programs reach it, where a proxy stands in front.

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return (self.public_url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}").rstrip("/")


class Store(Section):
    database_url: Secret | None = None
    redis_url: Secret | None = None

    @field_validator("database_url")
    @classmethod
    def _postgresql(cls, url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            raise ValueError("must start with postgresql://")
        return url

    @field_validator("redis_url")
    @classmethod
    def _redis(cls, url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("must start with redis://, rediss:// or unix://")
        return url


class Price(Section):
    """Dollars per million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None


class ModelKeys(Section):
    api: Annotated[Api, Folded, BeforeValidator(supported_api)] | None = None
    base_url: Annotated[WebAddress, AfterValidator(supported_address)] | None = None
    api_key: Secret | None = None
    headers: Headers = Field(default_factory=dict, repr=False)
    name: str | None = None
    price: Price | None = None
    context: Annotated[Count, Field(ge=4000)] | None = None
    max_output: Count | None = None
    effort: Annotated[Literal["none", "low", "medium", "high", "xhigh", "max"], Folded] | None = None
    timeout: Duration | None = None


class RoleKeys(ModelKeys):
    # Tried in order when the model is down. Each stands by itself, and inherits nothing.
    fallbacks: tuple[ModelKeys, ...] = ()


class Models(Section):
    default: RoleKeys = RoleKeys()
    router: RoleKeys = RoleKeys()
    policy: RoleKeys = RoleKeys()
    worker: RoleKeys = RoleKeys()
    watchdog: RoleKeys = RoleKeys()
    memory: RoleKeys = RoleKeys()


class Agent(Section):
    concurrency: Count | None = None  # In each workspace, over all hosts.


class Watchdog(Section):
    interval: Duration = 60
    alarm_url: WebAddress | None = None
    heartbeat_url: WebAddress | None = None


class Budget(Section):
    task: Dollars = 5
    day: Dollars = 50
    month: Dollars = 500
    unasked: Dollars = 10


class Channel(Section):
    mode: Annotated[Mode, Folded] | None = None
    rules: tuple[str, ...] = ()
    bots: tuple[str, ...] | None = None  # The ids or names of the bots that are read here. Unset means all.


class Location(Protocol):
    """Where something happened. What does not apply is empty."""

    @property
    def channel(self) -> str: ...
    @property
    def channel_name(self) -> str: ...
    @property
    def repo(self) -> str: ...


if TYPE_CHECKING:
    _IntegrationTables = Section
else:  # The registry is found by name, like any list of plugins, so that config imports no integration.
    _IntegrationTables = create_model(
        "_IntegrationTables", __base__=Section, **import_module("integrations.registry").tables()
    )


class Workspace(_IntegrationTables):
    mode: Annotated[Mode, Folded] = "mention"
    rules: tuple[str, ...] = ()
    time_zone: TimeZone = "UTC"
    channels: dict[str, Channel] = Field(default_factory=dict)
    unasked_posts: Whole = 10
    batch_window: Annotated[Duration, Field(le=8)] = 3
    spaces: dict[str, Space] = Field(default_factory=dict)
    approvals: Approvals = Approvals()
    mcp: dict[PlainName, McpServer] = Field(default_factory=dict)
    a2a: dict[PlainName, RemoteAgent] = Field(default_factory=dict)
    catalogues: dict[PlainName, str] = Field(default_factory=dict)

    @field_validator("spaces")
    @classmethod
    def _resolve_paths(cls, spaces: dict[str, Space]) -> dict[str, Space]:
        return {
            str(expanded(name).resolve()) if name.startswith(("/", "~")) else name: space
            for name, space in spaces.items()
        }

    @model_validator(mode="after")
    def _spaces_are_known(self) -> Self:
        listed = {repo.lower() for repo in self.repos}
        forges = self.tables(ForgeTable)
        if twice := [repo for repo in listed if sum(repo in map(str.lower, t.repos) for t in forges.values()) > 1]:
            raise ValueError(f"{twice[0]} is among the repos of two forges; keep it in one")
        for name in self.spaces:
            if name.lower() not in listed:
                raise ValueError(f'spaces."{name}" is neither in the repos of a forge nor an absolute path')
            if self.spaces[name].personal and not name.startswith("/"):
                raise ValueError(f'spaces."{name}" is on a forge, and a personal space is local')
        return self

    @property
    def repos(self) -> tuple[str, ...]:
        """The repositories that the team may ask for work on: those on forges, then local paths."""
        local = tuple(name for name in self.spaces if name.startswith("/"))
        return (*(repo for table in self.tables(ForgeTable).values() for repo in table.repos), *local)

    def tables(self, kind: type[T]) -> dict[str, T]:
        """The tables of that type by their keys, such as `calendars.team`."""
        found = dict(self)
        found |= {
            f"{key}.{name}": table for key, value in self if isinstance(value, dict) for name, table in value.items()
        }
        return {key: table for key, table in found.items() if isinstance(table, kind)}

    def table(self, kind: type[T]) -> T:
        """For an integration that is known to be set up."""
        (table,) = self.tables(kind).values()
        return table

    def forge_of(self, repo: str) -> str | None:
        """The forge that lists it. A space that a command made is on the first forge, and a path is `local`."""
        forges = self.tables(ForgeTable)
        listing = (name for name, table in forges.items() if repo.lower() in map(str.lower, table.repos))
        return "local" if repo.startswith("/") else next(listing, next(iter(forges), None))

    def chat_channel(self, channel: str | None = None) -> tuple[str, str] | None:
        """A chat and a channel in it: `channel` or the home channel, in the first chat that has a home channel."""
        chats = sorted(self.tables(ChatTable).items(), key=lambda chat: chat[1].home_channel is None)
        return next(((name, found) for name, table in chats if (found := channel or table.home_channel)), None)

    def channel(self, *names: str | None) -> Channel:
        """By its id or its name, with or without the #."""
        wanted = {name.lower() for name in names if name}
        return next(
            (channel for name, channel in self.channels.items() if name.lower().lstrip("#") in wanted), Channel()
        )

    def local(self, where: Location) -> Channel | Space:
        """The settings of the channel or repository where something happened."""
        return self.channel(where.channel, where.channel_name) if where.channel else self.space(where.repo)

    def mode_at(self, where: Location) -> Mode:
        return self.local(where).mode or self.mode

    def space(self, repo: str | None) -> Space:
        return next((space for name, space in self.spaces.items() if name.lower() == (repo or "").lower()), Space())


class Settings(Section):
    server: Server = Server()
    store: Store = Store()
    models: Models = Models()
    workers: Workers = Workers()
    agents: dict[PlainName, Agent] = Field(default_factory=dict)
    watchdog: Watchdog = Watchdog()
    memory: Memory = Memory()
    console: Console = Console()
    budget: Budget = Budget()
    environments: Environments = Environments()
    retention: Retention = Retention()
    telemetry: Telemetry = Telemetry()
    workspaces: dict[WorkspaceName, Workspace] = Field(default_factory=lambda: {"default": Workspace()}, min_length=1)

    @model_validator(mode="after")
    def _environments_are_described(self) -> Self:
        named = {space.environment for workspace in self.workspaces.values() for space in workspace.spaces.values()}
        for name in {self.workers.environment, *named} & {"ssh", "container"}:
            if getattr(self.environments, str(name)) is None:
                raise ValueError(f'environment = "{name}" needs the table [environments.{name}]')
        return self
