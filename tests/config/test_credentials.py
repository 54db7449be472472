"""What the scan before a push takes for a credential. Every value here is made up."""

import base64
import random
import string

import pytest

from config.secrets.redact import Redactor
from config.secrets.scanner import Scanner, is_credential_file


def made_up(length, letters=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(seed).choices(letters, k=length))


def pem(heading, between=""):
    return f"-----BEGIN {heading}-----\n{between}{made_up(64)}\n{made_up(64, seed=1)}\n-----END {heading}-----\n"


SECRETS = [
    f"url = 'https://x-access-token:ghs_{made_up(36)}@github.com'",
    f"github_pat_{made_up(22)}_{made_up(59)}",
    f"glpat-{made_up(20)}",
    f"AKIA{made_up(16, string.ascii_uppercase)}",
    f"aws_secret_access_key = {made_up(40)}",
    f"sk_live_{made_up(99)}",
    f"sk_test_{made_up(24)}",
    f"dop_v1_{made_up(64, '0123456789abcdef')}",
    f"shpat_{made_up(32, '0123456789abcdef')}",
    f"AGE-SECRET-KEY-1{made_up(58, string.ascii_uppercase)}",
    f"sk-ant-api03-{made_up(90)}",
    f"key=AIza{made_up(35)}",
    f"SG.{made_up(22)}.{made_up(43)}",
    f"https://hooks.slack.com/services/T0{made_up(8)}/B0{made_up(8)}/{made_up(24)}",
    f"//registry.test/:_authToken=npm_{made_up(36)}",
    f'"line\\nhf_{made_up(34)}"',
    f"Authorization: Bearer eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{made_up(43)}",
    f'API_SECRET = "{made_up(32, "0123456789abcdef")}"',
    "postgres://app:Winter2031@db.acme.test/shop",
    "x" * 3990 + f" rk_live_{made_up(24)}",
    pem("OPENSSH PRIVATE KEY"),
    pem("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n\n"),
    pem("PRIVATE KEY").replace("\n", "\\n"),
    base64.b64encode(b"user:the-known-secret").decode(),
]
HARMLESS = [
    f'"integrity": "sha512-{made_up(86)}==", "js-tokens": "4.0.0"',
    f'checksum = "{made_up(64, "0123456789abcdef")}"',
    f"data:image/png;base64,{made_up(20_000, string.ascii_letters + string.digits + '+/')}",
    "password = 'hunter2'; token = 'test-token-for-the-checkout-1'",
    "token = fetchAccessTokenFromOAuth2ProviderV3(client)",
    "token = '550e8400-e29b-41d4-a716-446655440000'",
    "postgres://postgres:postgres@localhost/shop redis://:${PASSWORD}@cache.acme.test https://user:password@host.test",
    "AKIAIOSFODNN7EXAMPLE xoxb-your-token-goes-here ghp_" + "x" * 36,
    "if text.startswith('-----BEGIN PRIVATE KEY-----'):",
    f"API_KEY = 'test_key_a1b2c3d4e5f6g7'; nextPageToken = '{made_up(32)}'",
    "name = APEXTriggerHandler ",
    pem("CERTIFICATE"),
]


def test_p1_secrets_are_told_from_hashes_samples_and_code():
    scanner = Scanner(Redactor(["the-known-secret"]))
    assert [text for text in SECRETS if not scanner.in_file(text.encode())] == []
    assert [text for text in SECRETS if scanner.in_text(scanner.redact(text))] == []
    assert [text[:80] for text in HARMLESS if scanner.in_file(text.encode())] == []


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        ("api/.env.local", "PORT=1", True),
        ("deploy/id_ed25519", "a", True),
        ("deploy/id_ed25519.pub", "a", False),
        (".env.example", "PASSWORD=hunter2", False),
        (".env.production", "API_URL=https://acme.test\nAPI_KEY=\nTOKEN=${TOKEN}", False),
        ("prod.env", "DB_PASSWORD=hunter2", True),
        (".npmrc", "save-exact=true\n//registry.test/:_authToken=${NPM_TOKEN}", False),
        (".aws/credentials", "aws_secret_access_key = abcd", True),
        (".aws/credentials", "aws_secret_access_key = abcdEXAMPLE", True),
        (".env.production", "STRIPE_KEY=abcd1234efgh", True),
        (".env.production", "CACHE_KEY=products\nVITE_MAPS_PUBLIC_KEY=abcd1234efgh", False),
        (".env.staging", "DB_PWD=hunter2", True),
        (".env.prod", "DATABASE_URL=postgres://app:hunter@db.acme.test/shop", True),
        (".env.test", "DATABASE_URL=postgres://postgres:postgres@localhost/shop", False),
        (".env.bak", "PORT=1", True),
        (".env~", "PORT=1", True),
        (".dev.vars", "API_TOKEN=hunter2", True),
        ("service-account.json", '{"private_key": "abcd"}', True),
        ("client_secret_12.json", '{"client_secret": "abcd"}', True),
        ("tls/server.key", "-----BEGIN RSA PRIVATE KEY-----\nMIIabc", True),
        ("tls/server.pem", "-----BEGIN CERTIFICATE-----\nMIIabc", False),
        ("secrets.yaml", "password: ENC[AES256_GCM,data:abcd]", False),
        ("locales/en/credentials.json", '{"password": "Password", "token": "Access token"}', False),
        ("credentials.py", "password = read()", False),
    ],
)
def test_p1_credential_files_are_known_by_name(path, content, expected):
    assert is_credential_file(path, content.encode()) == expected
