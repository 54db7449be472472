"""Sorts an API's errors by what would mend them. The status alone misleads, so the vendors' words count too."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from kernel.models.base import ModelError

_OVERFLOW = re.compile(
    r"too long|context.{0,12}(length|window|size|limit)|maximum context|too many tokens|request.too.large",
    re.IGNORECASE,
)
# These come as a 400 or a 429, although neither another request nor a wait would help.
_FOR_AN_ADMIN = re.compile(
    r"insufficient_quota|credit balance|usage limits|billing_hard_limit|model_not_found|must be verified"
    r"|API_KEY_INVALID|(incorrect|invalid|valid) API key|does not support tools|enable-auto-tool-choice|requires --jinja",
    re.IGNORECASE,
)
_CONTENT_POLICY = re.compile(
    r"content_filter|content (filtering|management) policy|policy_?violation|(bio|cyber)_policy|data_inspection_failed"
    r"|(input|prompt|content|request) (was|has been) flagged|content exists risk|prohibited_content",
    re.IGNORECASE,
)
# What OpenAI calls a failed response that would fail again.
_OUR_REQUEST = re.compile(r"invalid|policy|image|mismatch|context_length")


def error_for(status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    message = f"the model's API answered {status}: {body[:400]}"
    if status in (400, 403, 422, 451) and _CONTENT_POLICY.search(body):
        return ModelError("refused", _words(body))
    if status in (401, 402, 403, 404, 405) or _FOR_AN_ADMIN.search(body):
        return ModelError("denied", message)
    # A request that is larger than the account's tokens for a whole minute gets a 429 for ever.
    if status == 413 or (status == 429 and "Request too large" in body):
        return ModelError("overflow", message)
    if status in (408, 409, 429) or status >= 500:
        return ModelError("busy", message, _retry_after(headers.get("retry-after", "")))
    return ModelError("overflow" if _OVERFLOW.search(body) else "rejected", message)


def error_in(error: object) -> ModelError:
    """For an error under the status 200: a failed response at OpenAI, or the provider's own status at a gateway."""
    code = str(error.get("code") or "") if isinstance(error, dict) else ""
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else 400 if _OUR_REQUEST.search(code) else 500
    text = json.dumps(error, ensure_ascii=False)
    kind = error_for(status, text, {}).kind
    return ModelError(kind, _words(text) if kind == "refused" else f"the model's API reported an error: {text[:400]}")


def _words(body: str) -> str:
    """The error's message alone. Its other fields may repeat the prompt."""
    try:
        error = json.loads(body)
    except (ValueError, RecursionError):
        return body
    while isinstance(error, dict | list) and error:
        error = error[0] if isinstance(error, list) else error.get("error") or error.get("message")
    return str(error or "")


def _retry_after(header: str) -> float:
    try:
        seconds = (
            float(header)
            if header[:1].isdigit()
            else (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds()
        )
    except (TypeError, ValueError):
        return 0
    return min(max(seconds, 0), 3600)
