"""Keeping other sites, and oversized requests, away from the server."""

from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

MAX_REQUEST_BYTES = 32 * 2**20
MAX_MESSAGE_BYTES = 2**20  # on the WebSocket

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Guard:
    """Any site that the user has open can make the browser send requests to this server.

    Such a request names the site in its Origin. If the site has pointed its own domain at this
    machine, the request names that domain in its Host. So the Host must be localhost, one of
    `names` or a bare address, which has to be a loopback one unless the server is `public`.
    """

    def __init__(self, app: ASGIApp, names: Iterable[str], public: bool) -> None:
        self.app, self.public = app, public
        self.names = {"localhost", *map(str.lower, names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        answer = self.app
        if refusal and scope["type"] == "websocket":
            answer = WebSocketClose(1008)
        elif refusal:
            answer = JSONResponse({"error": refusal[1]}, refusal[0])
        await answer(scope, receive, with_headers)

    def _refusal(self, headers: Headers) -> tuple[int, str] | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_ours(host):
            return 403, "The server does not go by this name. Start it with 'names=[NAME]'."
        if origin not in (None, f"http://{host}", f"https://{host}"):
            return 403, "Requests from other sites are refused."
        if "transfer-encoding" in headers:
            return 411, "A request must give its Content-Length."
        if int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return 413, f"The request is over the limit of {MAX_REQUEST_BYTES // 2**20} MB."
        return None

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self.names or ip_address(name).is_loopback or self.public
        except ValueError:
            return False
