"""Which model each role uses: its own keys, then `models.default`, then what the environment's keys imply."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from config.errors import SettingsError
from config.model_headers import plain
from config.settings import Api, ModelKeys, ModelRole, Models, Price, RoleKeys

NO_MODEL = "no model is configured: set ANTHROPIC_API_KEY or OPENAI_API_KEY, or fill in [models.default]"


class NoModel(SettingsError):
    def __init__(self) -> None:
        super().__init__(NO_MODEL)


# (light, strong). Each has a price in genai-prices, so the dollar budgets hold on the defaults.
_DEFAULTS = {"anthropic": ("claude-haiku-5-5", "claude-opus-5-5"), "openai": ("gpt-6-luna", "gpt-6.2-sol")}
_KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY", "openai-chat": "OPENAI_API_KEY"}


@dataclass(frozen=True)
class ModelChoice:
    role: ModelRole
    api: Api
    name: str
    base_url: str | None = None
    api_key: str = field(default="none", repr=False)
    price: Price | None = None
    context: int = 128_000
    max_output: int = 16_000
    effort: str | None = None
    timeout: float = 600
    fallbacks: tuple["ModelChoice", ...] = ()
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)


def choose(models: Models, role: ModelRole, environ: Mapping[str, str]) -> ModelChoice | None:
    """None means that nothing names a model, which is allowed: Spola then keeps Triggers until one is set."""
    own: RoleKeys = getattr(models, role)
    keys = models.default.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})
    first = _resolve(keys, role, environ)
    others = []
    for index, fallback in enumerate(keys.fallbacks):
        if not (fallback.api and (other := _resolve(fallback, role, environ))):
            raise SettingsError(f"models.{role}.fallbacks.{index} needs an api, and a key or a base_url, of its own")
        others.append(other)
    return first and replace(first, fallbacks=tuple(others))


def _resolve(keys: ModelKeys, role: ModelRole, environ: Mapping[str, str]) -> ModelChoice | None:
    api = keys.api or _implied_api(keys, environ)
    if api is None:
        if keys.base_url or keys.api_key or keys.name:
            raise SettingsError('models.default.api is missing; set it to "anthropic", "openai" or "openai-chat"')
        return None
    strong = role == "worker"
    if not keys.name and api not in _DEFAULTS:
        raise SettingsError(f'models.default.name (or models.{role}.name) is missing; api = "{api}" has no default')
    # A vendor's key from the environment goes to that vendor alone, never to an address named in the settings.
    key = keys.api_key.get_secret_value() if keys.api_key else None
    if key is None and keys.base_url is None:
        key = environ.get(_KEY_VARIABLES[api], "").strip()
        if not key:
            return None
    context = keys.context or (128_000 if strong else 48_000)
    return ModelChoice(
        role=role,
        api=api,
        name=keys.name or _DEFAULTS[api][strong],
        base_url=keys.base_url,
        api_key=key or "none",
        price=keys.price,
        context=context,
        max_output=keys.max_output or min(16_000 if strong else 4_000, context // 5),
        effort=keys.effort or (None if strong or keys.name else "low"),
        timeout=keys.timeout or (600 if strong else 90),
        headers=tuple((name, plain(value)) for name, value in keys.headers.items()),
    )


def _implied_api(keys: ModelKeys, environ: Mapping[str, str]) -> Api | None:
    if keys.base_url:
        return None
    if keys.name and keys.name.startswith(("claude-", "gpt-")):
        return "anthropic" if keys.name.startswith("claude-") else "openai"
    if keys.api_key:
        return None
    if environ.get("ANTHROPIC_API_KEY", "").strip():
        return "anthropic"
    return "openai" if environ.get("OPENAI_API_KEY", "").strip() else None
