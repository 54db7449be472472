"""Every setting, with its type and default. docs/settings.md explains them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator

from config import text
from config.approvals import Approvals
from config.console import Console
from config.environments import Environments
from config.mcp_servers import McpServer
from config.memory import Memory
from config.model_clouds import supported_address, supported_api
from config.model_headers import Headers
from config.operations import Retention, Telemetry
from config.section import Section
from config.spaces import Mode, Space
from config.values import (
    Count,
    Dollars,
    Duration,
    Folded,
    PlainName,
    ProtectedAddress,
    Secret,
    TimeZone,
    WebAddress,
    Whole,
    beside_settings,
    expanded,
    shaped,
)
from config.workers import Workers
from integrations.a2a.settings import RemoteAgent
from integrations.calendar.settings import Calendar
from integrations.mail.settings import Mail

Api = Literal["anthropic", "openai", "openai-chat"]
ModelRole = Literal["router", "policy", "worker", "watchdog", "memory"]
WorkspaceName = Annotated[
    str, shaped(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", "a name of up to 63 letters, digits, hyphens and underscores")
]
RepoName = Annotated[str, shaped(r"[\w.-]+/[\w.-]+", 'an owner and a name, like "acme/shop"')]
SlackUser = Annotated[str, AfterValidator(str.upper)]
_LARGEST_KEY = 64 * 1024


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


class Slack(Section):
    bot_token: Secret
    signing_secret: Secret | None = None
    app_token: Secret | None = None
    api_url: ProtectedAddress = "https://slack.com/api/"
    allowed_users: tuple[SlackUser, ...] | None = None
    admins: tuple[SlackUser, ...] = ()
    home_channel: str | None = None
    summon_reaction: Annotated[str, Folded, AfterValidator(lambda name: name.strip(":"))] = "spola"

    @model_validator(mode="after")
    def _can_receive(self) -> Self:
        if not (self.signing_secret or self.app_token):
            raise ValueError("needs signing_secret (Events API) or app_token (Socket Mode)")
        return self


class GitHub(Section):
    token: Secret | None = None
    app_id: int | str | None = None
    private_key: Secret | None = None
    webhook_secret: Secret | None = None
    api_url: ProtectedAddress = "https://api.github.com"
    repos: tuple[RepoName, ...] = ()
    poll_interval: Duration | None = None

    @model_validator(mode="after")
    def _one_identity(self) -> Self:
        if self.token and (self.app_id or self.private_key):
            raise ValueError("takes either token, or app_id and private_key, not both")
        if not self.token and not (self.app_id and self.private_key):
            raise ValueError("needs token, or both app_id and private_key")
        return self

    @field_validator("private_key")
    @classmethod
    def _pem(cls, key: SecretStr, info: ValidationInfo) -> SecretStr:
        given = key.get_secret_value()
        if "-----BEGIN" in given:
            return SecretStr(given.replace("\\n", "\n"))
        try:
            return SecretStr(text.read(beside_settings(given, info), _LARGEST_KEY))
        except ValueError:
            raise ValueError("is neither a PEM key nor the path of a readable one") from None


class Channel(Section):
    mode: Annotated[Mode, Folded] | None = None
    rules: tuple[str, ...] = ()
    bots: tuple[str, ...] | None = None  # The ids or names of the bots that are read here. Unset means all.


class Workspace(Section):
    mode: Annotated[Mode, Folded] = "mention"
    rules: tuple[str, ...] = ()
    slack: Slack | None = None
    github: GitHub | None = None
    email: Mail | None = None
    calendars: dict[str, Calendar] = Field(default_factory=dict)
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
        for name in self.spaces:
            if name.lower() not in listed:
                raise ValueError(f'spaces."{name}" is neither in github.repos nor an absolute path')
            if self.spaces[name].personal and not name.startswith("/"):
                raise ValueError(f'spaces."{name}" is on GitHub, and a personal space is local')
        return self

    @property
    def repos(self) -> tuple[str, ...]:
        """The repositories that the team may ask for work on: GitHub names, then local paths."""
        local = tuple(name for name in self.spaces if name.startswith("/"))
        return (self.github.repos if self.github else ()) + local

    def channel(self, *names: str | None) -> Channel:
        """By its id or its name, with or without the #."""
        wanted = {name.lower() for name in names if name}
        return next(
            (channel for name, channel in self.channels.items() if name.lower().lstrip("#") in wanted), Channel()
        )

    def local(self, where: Mapping[str, Any]) -> Channel | Space:
        """The settings of the channel or repository that a Trigger's detail names."""
        return (
            self.channel(where["channel"], where.get("channel_name"))
            if "channel" in where
            else self.space(where.get("repo"))
        )

    def mode_at(self, where: Mapping[str, Any]) -> Mode:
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
