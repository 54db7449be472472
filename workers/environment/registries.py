"""The package registries that a sandbox may reach: the main public ones, and the mirrors that this host uses."""

import configparser
import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

PUBLIC = (
    "pypi.org", "files.pythonhosted.org",
    "registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com",
    "index.crates.io", "static.crates.io",
    "proxy.golang.org", "sum.golang.org",
    "repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "services.gradle.org",
    "rubygems.org", "index.rubygems.org",
    "repo.packagist.org", "api.nuget.org", "repo.hex.pm", "conda.anaconda.org",
)  # fmt: skip

_MIRROR_VARIABLES = (
    "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "NPM_CONFIG_REGISTRY",
    "npm_config_registry", "YARN_REGISTRY", "COREPACK_NPM_REGISTRY", "GOPROXY",
)  # fmt: skip
_CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
)  # fmt: skip


@dataclass(frozen=True)
class Registries:
    hosts: tuple[str, ...]
    env: Mapping[str, str]
    files: tuple[str, ...]  # Certificates that `env` names.

    @property
    def certificates(self) -> dict[str, str]:
        return {name: value for name, value in self.env.items() if value in self.files}


def registries(environ: Mapping[str, str], home: Path) -> Registries:
    """A mirror's password stays on the host: only its address goes in."""
    given = _from_files(environ, home) | {name: environ[name] for name in _MIRROR_VARIABLES if environ.get(name)}
    env, hosts = {}, list(PUBLIC)
    for name, value in given.items():
        urls = re.findall(r"https?://[^\s,|]+", value := re.sub(r"(?<=://)[^/\s]*@", "", value))
        if urls:
            env[name] = value if name == "GOPROXY" else " ".join(urls)
            hosts += [urlsplit(url).netloc for url in urls]
    if "PIP_INDEX_URL" in env:
        env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
    certificates = {name: environ[name] for name in _CERTIFICATE_VARIABLES if Path(environ.get(name) or "/").is_file()}
    return Registries(tuple(dict.fromkeys(hosts)), env | certificates, tuple(set(certificates.values())))


def _from_files(environ: Mapping[str, str], home: Path) -> dict[str, str]:
    found = {}
    pip = configparser.ConfigParser(interpolation=None)
    places = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", home / ".pip/pip.conf", home / ".config/pip/pip.conf"]
    with contextlib.suppress(configparser.Error, UnicodeError):
        pip.read([*map(str, places), environ.get("PIP_CONFIG_FILE", "")])
    for key in ("index-url", "extra-index-url"):
        if value := pip.get("install", key, fallback=None) or pip.get("global", key, fallback=None):
            found[f"PIP_{key.replace('-', '_').upper()}"] = value
    for file in (Path("/etc/npmrc"), home / ".npmrc"):
        with contextlib.suppress(OSError):
            if registry := re.search(r"^\s*registry\s*=\s*(\S+)", file.read_text(errors="replace"), re.MULTILINE):
                found["NPM_CONFIG_REGISTRY"] = registry[1].strip("\"'")
    return found
