"""The model and its key."""

from collections.abc import Mapping
from functools import partial

from pydantic import SecretStr

from config.tables.models import Models, RoleKeys, choose
from config.tables.values import WebAddress
from ports.setup import Check, as_token, as_type
from spola.setup.doctor import models
from spola.setup.init import terminal
from spola.setup.init.interview import Draft, Interview

_APIS = {
    "anthropic": "Claude, with a key from https://platform.claude.com",
    "openai": "GPT, with a key from https://platform.openai.com",
    "openai-chat": "Any compatible server: Ollama, vLLM, llama.cpp, OpenRouter",
}
_VENDORS = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
# A vendor's key goes to that vendor alone, so a server at an address of its own has another variable.
_OWN_KEY = "MODEL_KEY"
KEYS = (*_VENDORS.values(), _OWN_KEY)


def forget_another(draft: Draft, flags: Mapping[str, str]) -> None:
    """A flag that names another API starts the step afresh, or it would inherit the last server's address."""
    if (api := flags.get("--model-api")) and api != draft.answers.get("--model-api", api):
        draft.forget(("--model-api", "--model-url", "--model", _OWN_KEY))


def _implied(interview: Interview) -> str:
    if interview.known("--model-url"):
        return "openai-chat"
    return next((api for api, variable in _VENDORS.items() if interview.known(variable)), "")


def lacks(interview: Interview) -> list[str]:
    api = interview.known("--model-api") or _implied(interview)
    if not api:
        return ["ANTHROPIC_API_KEY or OPENAI_API_KEY in the environment, or --model-url and --model"]
    if api == "openai-chat":
        return [f"{name}, for a compatible server" for name in ("--model-url", "--model") if not interview.known(name)]
    has_key = interview.known("--model-url") or interview.known(_VENDORS[api])
    return [] if has_key else [f"{_VENDORS[api]} in the environment"]


def settle(interview: Interview) -> None:
    interview.until_sound(partial(_gather, interview), lambda: ("--model-api", "--model-url", "--model", *KEYS))


def _filled(answer: str) -> str:
    if not answer:
        raise ValueError("is empty")
    return answer


def _gather(interview: Interview) -> list[Check]:
    api = interview.answer("--model-api", partial(terminal.choose, "Which API?", _APIS), _implied(interview))
    before = interview.rejected if interview.rejected.get("--model-api") == api else {}
    url = name = ""
    if api == "openai-chat" or interview.known("--model-url") or "--model-url" in before:
        question = partial(terminal.ask, "Its address, like http://127.0.0.1:11434/v1")
        url = interview.answer("--model-url", question, read=as_type(WebAddress))
    if api == "openai-chat" or interview.known("--model") or "--model" in before:
        name = interview.answer("--model", partial(terminal.ask, "The model's name"), read=_filled)
    if url:
        question = partial(terminal.ask_secret, "Its key, if it takes one")
        key = interview.answer(_OWN_KEY, question, read=lambda answer: answer and as_token(answer))
    else:
        key = interview.answer(_VENDORS[api], partial(terminal.ask_secret, "API key"), read=as_token)
    given = {"api": api, "base_url": url, "name": name, "api_key": key and SecretStr(key)}
    keys = Models(default=RoleKeys.model_validate({field: value for field, value in given.items() if value}))
    chosen = {choice.name: choice for role in ("router", "worker") if (choice := choose(keys, role, {}))}
    return [models.check(choice, subject) for subject, choice in chosen.items()]
