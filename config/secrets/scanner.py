"""Finds the credentials in what is about to be pushed, by the rules of detect-secrets and those of redaction.

Only the library's patterns are used. So no comment or baseline can switch a rule off, and no finding is sent to its
vendor to be verified.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

from config.secrets.redact import MARK, Redactor

_PRINTABLE = re.compile(rb"[\t\x20-\x7e]{8,}")
# Some of the library's patterns take quadratic time in a line's length.
_PIECE, _OVERLAP = 4000, 500
_PLACEHOLDER = re.compile(r"example|sample|placeholder|change.?me|dummy|your|redacted|x{6}|0{12}|\*{3}|\.{3}", re.I)
_TEMPLATE = re.compile(r"^[$%]|[<{]")
_REST_OF_TOKEN = re.compile(r"[\w.+/=-]*")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{40,}")
_SECRET_NAME = (
    r"(?:secret|(?<!page)(?<!page_)token|passw(?:or)?d|(?:api|access|secret|private|auth|signing|encryption)[_-]?key)"
)
_ASSIGNED = re.compile(rf"""{_SECRET_NAME}["']?[ \t]*(?::=|=>|[:=])[ \t]*["']?([\w+/=-]{{20,}})(?![\w+/=(.-])""", re.I)
_NO_KEY = re.compile(r"sha\d+-|[0-9a-f]{8}-[0-9a-f]{4}-|(?:test|fake|mock)[_-]", re.IGNORECASE)
_SET = re.compile(
    rf"""(?:{_SECRET_NAME}|\bauth|_auth|_pass|_pwd|key-data)["']?[ \t]*[:=][ \t]*["']?([^\s"',#]{{4,}})""",
    re.IGNORECASE,
)
_SET_KEY = re.compile(r"""(?<!public)_key["']?[ \t]*[:=][ \t]*["']?([^\s"',#]{8,})""", re.IGNORECASE)
# The last is how SOPS encrypts a value.
_NOT_SET = re.compile(r"true|false|null|test|password|ENC\[.*", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@([\w.-]*)")
# Common ones that detect-secrets has no rule for.
_MORE_RULES = {
    "Google key": r"AIza[\w-]{35}|GOCSPX-[\w-]{28}",
    "Hugging Face token": r"hf_[A-Za-z0-9]{34}",
    "npm token": r"npm_[A-Za-z0-9]{36}",
    "Stripe test key": r"[rs]k_test_[A-Za-z0-9]{24}",
    "DigitalOcean token": r"do[opr]_v1_[0-9a-f]{64}",
    "Shopify token": r"shp(?:at|ca|pa|ss)_[0-9a-f]{32}",
    "age key": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
}

_SAMPLE_FILE = re.compile(r"[._-](?:example|sample|template|tmpl|tpl|dist|defaults?)(?:\.|$)", re.IGNORECASE)
_CREDENTIAL_FILE = re.compile(
    r"\.env(?:(?:\.\w+)?\.local|\.bak|\.backup|\.old|\.orig|~)?|[._]netrc|\.pgpass|\.git-credentials"
    r"|\.htpasswd|\.vault-token|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|master\.key"
    r"|.*\.(?:p12|pfx|jks|keystore|kdbx|ppk|tfstate(?:\.backup)?)",
    re.IGNORECASE,
)
# These are often committed with nothing secret in them.
_SETTINGS_FILE = re.compile(
    r"\.env[._-].*|.*\.env|\.envrc|\.npmrc|\.pypirc|\.my\.cnf|\.s3cfg|\.dockercfg|kubeconfig|.*\.tfvars"
    r"|\.dev\.vars|(?:service[_-]?account|client_secret).*\.json"
    r"|\.?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini|properties|txt))?",
    re.IGNORECASE,
)
_TRANSLATIONS = re.compile(r"(?:^|/)(?:_?locales?|i18n|l10n|lang|translations)/")


@dataclass(frozen=True)
class Secret:
    kind: str
    text: str


class Scanner:
    def __init__(self, redactor: Redactor, variables: Mapping[str, str] | None = None) -> None:
        """`variables` are a space's `env`, where a secret may have any name, and most values are no secret."""
        values = list((variables or {}).values())
        passwords = [url[1] for value in values for url in _URL_PASSWORD.finditer(value) if not _is_a_word(url[1])]
        tokens = [value for value in values if len(value) >= 16 and _looks_random(value) and "/" not in value[0]]
        self._redactor = redactor | Redactor([*passwords, *tokens])

    def in_file(self, content: bytes, before: bytes = b"") -> set[Secret]:
        """Whatever the encoding, a token is ASCII once the zeros of UTF-16 are gone. Old lines are not searched."""
        content, before = content.replace(b"\0", b""), before.replace(b"\0", b"")
        added = set(_PRINTABLE.findall(content)).difference(_PRINTABLE.findall(before))
        found = self._in_whole(content.decode(errors="replace")) | set(_in_lines(b"\n".join(sorted(added)).decode()))
        return {secret for secret in found if secret.text.encode() not in before}

    def in_text(self, text: str) -> set[Secret]:
        return self._in_whole(text) | set(_in_lines(text))

    def redact(self, text: str) -> str:
        for secret in sorted(self.in_text(text), key=lambda secret: -len(secret.text)):
            text = text.replace(secret.text, MARK)
        return self._redactor(text)

    def _in_whole(self, text: str) -> set[Secret]:
        shaped = (token for token in self._redactor.shapes_in(text) if "PRIVATE KEY" not in token)
        return {
            *(Secret("secret from Spola's settings", known) for known in self._redactor.known_in(text)),
            *(Secret("access token", token) for token in shaped if not _PLACEHOLDER.search(token)),
            *_private_keys(text),
        }


def is_credential_file(path: str, content: bytes) -> bool:
    name = PurePosixPath(path).name
    if _SAMPLE_FILE.search(name) or not content.strip():
        return False
    if _CREDENTIAL_FILE.fullmatch(name) or path.endswith(".aws/credentials"):
        return True
    if name.endswith((".pem", ".key")):
        return b"PRIVATE KEY-----" in content
    if not (_SETTINGS_FILE.fullmatch(name) or path.endswith((".docker/config.json", ".kube/config"))):
        return False
    text = content.decode(errors="replace")
    values = [
        *(() if _TRANSLATIONS.search(path) else _SET.findall(text)),
        *(key for key in _SET_KEY.findall(text) if re.search(r"[A-Za-z]\d.*[A-Za-z]", key)),
        *(url[1] for url in _URL_PASSWORD.finditer(text) if _is_remote(url[2]) or not _is_a_word(url[1])),
    ]
    return any(not (_is_placeholder(value) or _NOT_SET.fullmatch(value)) for value in values)


@cache
def _rules() -> list[tuple[str, re.Pattern[str]]]:
    """Not the rules for any random string or any password: those find the hashes of lock files, and test data."""
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
    from detect_secrets.plugins.base import RegexBasedDetector

    elsewhere = ("Private Key", "Basic Auth Credentials", "Public IP (ipv4)")
    detectors: dict[str, type] = get_mapping_from_secret_type_to_class()
    rules = [
        (kind, pattern)
        for kind, detector in detectors.items()
        if issubclass(detector, RegexBasedDetector) and kind not in elsewhere
        for pattern in detector().denylist
    ]
    return rules + [(kind, re.compile(pattern)) for kind, pattern in _MORE_RULES.items()]


def _in_lines(text: str) -> Iterator[Secret]:
    for start in range(0, len(text), _PIECE):
        yield from (secret for secret in _in_piece(text, start) if not _is_placeholder(secret.text))


def _in_piece(text: str, start: int) -> Iterator[Secret]:
    stop = start + _PIECE + _OVERLAP

    def matches(pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        return (match for match in pattern.finditer(text, start, stop) if match.start() < start + _PIECE)

    for kind, pattern in _rules():
        for match in matches(pattern):
            token = match[0].strip(' \t\n"=:')
            if _is_a_token(kind, token, text[max(match.start() - 2, 0) : match.start() + 1]):
                rest = _REST_OF_TOKEN.match(text, match.end(), stop) if match[0].endswith(token) else None
                yield Secret(kind, token + (rest[0].rstrip(".") if rest else ""))
    for match in matches(_ASSIGNED):
        if _looks_random(match[1]) and not _NO_KEY.match(match[1]):
            yield Secret("random value of a key, token or password", match[1])
    for url in matches(_URL_PASSWORD):
        if len(url[1]) >= 8 and (_looks_random(url[1]) or (_is_remote(url[2]) and not _is_a_word(url[1]))):
            yield Secret("password in a URL", url[1])


def _is_a_token(kind: str, token: str, opening: str) -> bool:
    """`opening` is the match's first character with the two before it. A match inside a word or a hash is chance."""
    if re.search(r"(?<!\\)[A-Za-z0-9]{2}$", opening) and token[:2].isalnum() and "_" not in token[:4]:
        return False
    if kind == "JSON Web Token":
        return token.endswith(".")  # The match ends where the signature begins, if there is one.
    return kind != "Artifactory Credentials" or _looks_random(token)  # That rule also fits names such as APEXClassName.


def _private_keys(text: str) -> Iterator[Secret]:
    """Each line of a key. Its heading alone is no secret: code that reads keys has that too."""
    from detect_secrets.plugins.private_key import PrivateKeyDetector

    for pattern in (*PrivateKeyDetector.denylist, re.compile("BEGIN ENCRYPTED PRIVATE KEY|PuTTY-User-Key-File-3")):
        for heading in pattern.finditer(text):
            body = text[heading.end() : heading.end() + 8000].partition("--END")[0]
            if _KEY_LINE.search(body[:300]):
                yield from (Secret("private key", line) for line in _KEY_LINE.findall(body) if len(set(line)) > 3)


def _is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.search(value) or _TEMPLATE.search(value))


def _is_remote(host: str) -> bool:
    return "." in host and not host.startswith("127.")


def _is_a_word(password: str) -> bool:
    """Such as `password` or `postgres`, which samples and local services use."""
    return password.replace("_", "").isalpha() and (password.islower() or password.isupper())


def _looks_random(value: str) -> bool:
    """Names and phrases have a number or two in them, and repeat their letters."""
    if re.search(r"\s|://", value):
        return False
    letters = set(filter(str.isalnum, value))
    is_varied = len(letters) >= 24 and len(re.findall(r"[a-z][A-Z]", value)) * 6 >= len(value)
    return is_varied or len(re.findall(r"[A-Za-z]\d", value)) >= 3
