"""A terminal, and a network that fails on request."""

import os
import pty
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from tests.service import FOLDRY, environment


def on_a_terminal(*words):
    """What a command prints, and what it shows on the terminal that is its standard error."""
    screen, terminal = pty.openpty()
    env, shown = environment(TERM="xterm", COLUMNS="120"), b""
    with subprocess.Popen(
        [FOLDRY, *words], env=env, stdout=subprocess.PIPE, stderr=terminal
    ) as cli:
        os.close(terminal)
        with suppress(OSError):  # How Linux says that the other end is closed.
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        return cli.stdout.read(), shown


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        self.asked = b""
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            threading.Thread(target=self.pass_requests, args=(upstream,), daemon=True).start()
            while chunk := upstream.recv(512):
                if self.server.cuts(self.asked, chunk):
                    break
                self.request.sendall(chunk)
            upstream.shutdown(socket.SHUT_RDWR)

    def pass_requests(self, upstream):
        with suppress(OSError):
            while chunk := self.request.recv(65536):
                if b" HTTP/1.1\r\n" in chunk:
                    self.asked = chunk
                    self.server.requests.append(chunk)
                upstream.sendall(chunk)


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = ("127.0.0.1", urlsplit(url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests, self.faults = [], []

    def drop(self, request, at=b""):
        """Hang up, once, on a request with these bytes, before passing on those of its answer."""
        self.faults.append((request, at))

    def cuts(self, asked, chunk):
        fault = next((f for f in self.faults if f[0] in asked and f[1] in chunk), None)
        if fault:
            self.faults.remove(fault)
        return bool(fault)

    def count(self, start):
        return sum(request.startswith(start) for request in self.requests)


@contextmanager
def proxy_to(server):
    with _Proxy(server.url) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
