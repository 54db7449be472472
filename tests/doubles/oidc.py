"""An OpenID Connect provider: a test double. It signs in whoever `claims` describes, and insists on PKCE."""

import base64
import hashlib
import secrets
import time
from urllib.parse import urlencode

from joserfc import jwt
from joserfc.jwk import ECKey

from tests.doubles.server import Double, Response

CLIENT, SECRET = "spola", "the-client-secret"


class Provider(Double):
    def __init__(self):
        super().__init__()
        self.key = self.signing_key = ECKey.generate_key("P-256", {"kid": "one"})
        self.claims, self.userinfo, self._granted = {}, {}, {}

    def handle(self, request):
        if request.path == "/.well-known/openid-configuration":
            paths = ("authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")
            about = {"issuer": self.url, "id_token_signing_alg_values_supported": ["ES256"]}
            return Response(about | {path: f"{self.url}/{path}" for path in paths})
        if request.path == "/jwks_uri":
            return Response({"keys": [self.key.as_dict(private=False)]})
        if request.path == "/userinfo_endpoint":
            return Response({"sub": "1"} | self.userinfo)
        if request.path == "/authorization_endpoint":
            asked = request.query
            assert (asked["response_type"], asked["code_challenge_method"], asked["client_id"]) == (
                "code",
                "S256",
                CLIENT,
            )
            self._granted[code := secrets.token_hex(8)] = asked
            back = urlencode({"code": code, "state": asked["state"]})
            return Response({}, 302, {"Location": f"{asked['redirect_uri']}?{back}"})
        return self._token(request)

    def _token(self, request):
        assert request.headers["authorization"] == f"Basic {base64.b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}"
        asked = self._granted.pop(request.data["code"], None)
        proof = base64.urlsafe_b64encode(hashlib.sha256(request.data["code_verifier"].encode()).digest()).rstrip(b"=")
        if not asked or (asked["code_challenge"], asked["redirect_uri"]) != (
            proof.decode(),
            request.data["redirect_uri"],
        ):
            return Response({"error": "invalid_grant"}, 400)
        now = int(time.time())
        claims = {"iss": self.url, "sub": "1", "aud": CLIENT, "iat": now, "exp": now + 60, "nonce": asked["nonce"]}
        token = jwt.encode({"alg": "ES256", "kid": "one"}, claims | self.claims, self.signing_key)
        return Response({"access_token": "access", "token_type": "Bearer", "id_token": token})
