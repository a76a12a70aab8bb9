"""`allograph edit`: correct a folder's transcripts in the browser."""

import argparse
import os
import secrets
import signal
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.editor.folder import Folder
from allograph.editor.server import Api, application

_LOOPBACK = "127.0.0.1"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER", help="the recordings, with their ELAN files if they have any"
    )
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the port (default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    parser.add_argument("--demo", action="store_true", help="make FOLDER, with synthetic speech to try the editor on")


def run(arguments: argparse.Namespace) -> int:
    if arguments.demo:
        from allograph.editor.demo import make_demo

        make_demo(arguments.folder)
    folder = Folder(arguments.folder)
    with _listening(arguments.port, folder.memory.port) as listener:
        port, secret = listener.getsockname()[1], secrets.token_urlsafe(24)
        folder.remember(port=port)
        api = Api(folder)
        options = {"log_level": "error", "access_log": False, "lifespan": "off", "ws": "none", "proxy_headers": False}
        config = uvicorn.Config(application(folder, api, port, secret), timeout_graceful_shutdown=10, **options)  # type: ignore[arg-type]
        link = f"http://{_LOOPBACK}:{port}/?secret={secret}"
        print(link, flush=True)
        say("The editor is at that link, on this computer only. Ctrl-C stops it.")
        if not arguments.no_browser:
            # A browser in the terminal would not return.
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        # uvicorn raises a signal again once it has shut down, and a round of learning must be stopped after that.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with suppress(KeyboardInterrupt):
                uvicorn.Server(config).run([listener])
        finally:
            api.rounds.cancel()
    return 0


def _listening(wanted: int, last: int) -> socket.socket:
    """The last port is taken again if it is free, since a browser keeps unsaved changes by port."""
    if not wanted:
        with suppress(OSError, OverflowError):
            return socket.create_server((_LOOPBACK, last))
    try:
        return socket.create_server((_LOOPBACK, wanted))
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "ports go up to 65535"
        raise UserError(f"Port {wanted} cannot be used: {cause}. Choose another, or leave --port out.") from None
