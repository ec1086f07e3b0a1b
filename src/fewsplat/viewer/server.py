"""A viser server that only this machine's own pages can use."""

import contextlib
import io
import re
from functools import partial
from typing import Any
from unittest.mock import patch

import viser
import websockets.asyncio.server

HOST = "127.0.0.1"
_OWN_PAGES = re.compile(r"http://(127\.0\.0\.1|localhost)(:\d+)?")


class LocalServer(viser.ViserServer):
    def __init__(self, port: int) -> None:
        """Listen on `port`, or the next free one."""
        # Any web site can open a socket to loopback, and viser has no setting for the origins it accepts.
        serve = partial(websockets.asyncio.server.serve, origins=[_OWN_PAGES])
        with patch.object(websockets.asyncio.server, "serve", serve), contextlib.redirect_stdout(io.StringIO()):
            super().__init__(HOST, port, label="fewsplat", verbose=False)
        self.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)

    def request_share_url(self, *_: Any, **__: Any) -> None:
        """viser would publish the scene through its relay at any client's request."""
