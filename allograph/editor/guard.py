"""Who may use the editor: only a page that was opened from the printed link, on this computer."""

import json
import secrets
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from allograph.core.errors import UserError

STATIC = Path(__file__).with_name("static")
WORDS = json.loads((STATIC / "words.json").read_bytes())

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Refusal(UserError):
    """An error that the page shows in the user's language. `key` is its row in words.json."""

    def __init__(self, key: str, status: int = 400, **values: object) -> None:
        super().__init__(WORDS[key]["en"].format(**values))
        self.key, self.status, self.values = key, status, values


class Guard:
    """Middleware that asks every request for the secret, and for this server's own Host and Origin."""

    def __init__(self, app: ASGIApp, port: int, secret: str, folder_id: str) -> None:
        self._app, self._secret, self._folder_id = app, secret, folder_id
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
        # Cookies are shared among a host's ports, so each editor needs a name of its own.
        self._cookie = f"allograph-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        has_link = self._is_secret(request.query_params.get("secret"))
        is_allowed = self._allows(request, has_link)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if is_allowed and has_link:
                    headers.append("Set-Cookie", f"{self._cookie}={self._secret}; HttpOnly; SameSite=Strict; Path=/")
            await send(message)

        await (self._app if is_allowed else _forbidden(request))(scope, receive, send_with_headers)

    def _allows(self, request: Request, has_link: bool) -> bool:
        headers = request.headers
        host = headers.get("host")
        if host not in self._hosts:
            return False
        # Browsers name the origin of whatever is not a plain read.
        origin = headers.get("origin", f"http://{host}" if request.method in ("GET", "HEAD") else None)
        # A tab that is still open from another folder's editor on this port must not write here.
        if origin != f"http://{host}" or headers.get("x-folder", self._folder_id) != self._folder_id:
            return False
        # A page on another port of this computer gets the cookie sent along too.
        is_own_page = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        return has_link or (is_own_page and self._is_secret(request.cookies.get(self._cookie)))

    def _is_secret(self, given: str | None) -> bool:
        return given is not None and secrets.compare_digest(given.encode(), self._secret.encode())


def _forbidden(request: Request) -> Response:
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"key": "forbidden"}, 403)
    return PlainTextResponse("\n\n".join(WORDS["forbidden"].values()), 403)
