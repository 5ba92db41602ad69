"""Who may ask the server anything. Any page in the same browser can reach loopback, so that alone keeps nobody out."""

import secrets
from dataclasses import dataclass
from urllib.parse import SplitResult

from flask import Flask, Response, abort, g, request

LOOPBACK = ("127.0.0.1", "localhost")
HEADERS = {
    "Cache-Control": "no-store",  # no photo stays behind on a shared computer
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # with none at all, a form's origin would be `null`
    "X-Content-Type-Options": "nosniff",
}
POLICY = (
    "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; script-src 'nonce-{}'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
NO_TOKEN = "This page needs its full link. Ask whoever looks after the worklist for it."


@dataclass(frozen=True)
class Guard:
    token: str
    port: int
    proxy: SplitResult | None = None

    def protect(self, app: Flask) -> None:
        app.before_request(self._check)
        app.after_request(self._seal)

    @property
    def _cookie(self) -> str:
        return f"cvi-batch-{self.port}"  # a browser shares cookies among ports

    def _check(self) -> None:
        g.nonce = secrets.token_urlsafe()
        origins = [f"http://{name}:{self.port}".removesuffix(":80") for name in LOOPBACK]
        origins += [f"{self.proxy.scheme}://{self.proxy.netloc.lower()}"] if self.proxy else []
        if request.headers.get("Host", "").lower() not in [origin.partition("://")[2] for origin in origins]:
            abort(403, "The worklist is not served under that name.")
        is_from_elsewhere = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        is_a_followed_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        if request.headers.get("Origin", origins[0]) not in origins or (is_from_elsewhere and not is_a_followed_link):
            abort(403, "Another site cannot use the worklist.")
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not any(map(self._is_token, (request.args.get("token"), request.cookies.get(self._cookie), bearer))):
            abort(403, NO_TOKEN)
        g.is_let_in = True

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), self.token.encode())

    def _seal(self, response: Response) -> Response:
        response.headers.update(HEADERS | {"Content-Security-Policy": POLICY.format(g.nonce)})
        if g.get("is_let_in") and self._is_token(request.args.get("token")):
            is_https = bool(self.proxy and self.proxy.scheme == "https" and request.host == self.proxy.netloc.lower())
            path = request.script_root or "/"
            response.set_cookie(self._cookie, self.token, path=path, secure=is_https, httponly=True, samesite="Lax")
        return response
