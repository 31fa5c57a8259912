"""Starting the server, and stopping it."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

from pplightning.errors import InputError, missing_extra
from pplightning.registry import Spec, register
from pplightning.report.content import Findings
from pplightning.tasks.base import Context, Task
from pplightning.tasks.serve.host import Host

_USUAL_PORT = 8000


@register("serve")
class Serve(Task):
    """Serves until Ctrl-C. conf/task/serve.yaml explains the settings."""

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int | None = None,
        names: Sequence[str] = (),
        photos: bool = False,
        second_look: Spec | None = None,
    ) -> None:
        if not all(map(find_spec, ("fastapi", "uvicorn", "websockets"))):
            raise missing_extra("task=serve", "serve")
        if port is not None and not 0 <= port < 2**16:
            raise InputError(f"port must be from 0 to 65535, not {port}.")
        self.host, self.port, self.names = host, port, names
        self.photos, self.second_look = photos, second_look

    def run(self, context: Context) -> Findings:
        return self._serve(Host(context.folder, context, second_look=self.second_look))

    def run_empty(self, folder: Path, reading: Spec) -> Findings:
        """Start without a model: the page's first lesson makes one."""
        return self._serve(Host(folder, reading=reading, photos=self.photos))

    def _serve(self, host: Host) -> Findings:
        import uvicorn

        from pplightning.tasks.serve.app import application
        from pplightning.tasks.serve.guard import MAX_MESSAGE_BYTES

        with self._listening() as listener:
            # Without this, a short reply's body waits 40 ms for its headers to be acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            text, port = listener.getsockname()[:2]
            address = ip_address(text)
            app = application(host, [self.host, *self.names], public=not address.is_loopback)
            host.warm_up()
            shown = "localhost" if address.is_unspecified else text
            shown = f"[{shown}]" if ":" in shown else shown
            print(f"Open http://{shown}:{port}/ in a browser. Ctrl-C stops the server.", flush=True)
            if not address.is_loopback:
                print("Anyone who can reach this machine can use the model and see its examples.")
            config = uvicorn.Config(
                app, log_level="warning", ws_max_size=MAX_MESSAGE_BYTES, timeout_graceful_shutdown=2
            )
            server = uvicorn.Server(config)
            try:
                server.run([listener])
            except (KeyboardInterrupt, SystemExit):
                # Once it has shut down, uvicorn passes Ctrl-C on. Here that is the usual end.
                if not server.started:
                    raise
        return Findings(notes=host.teacher.farewell() if host.teacher else [])

    def _listening(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        if self.port is None:
            with suppress(OSError):
                return socket.create_server((self.host, _USUAL_PORT), family=family)
        try:
            return socket.create_server((self.host, self.port or 0), family=family)
        except OSError as error:
            raise InputError(
                f"Cannot listen there: {error.strerror}. Choose another host= or port=."
            ) from None
