"""A reverse proxy that fails as told, to stand between a client and the real API."""

import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

LOSE_REPLY = object()
PASS = object()


class Gateway(ThreadingHTTPServer):
    """Each request takes the next of `faults`: `(status, body)`, `LOSE_REPLY` or `PASS`.

    Each event stream takes the next of `cuts`, and ends cleanly after the first event that has that name.
    """

    def __init__(self, upstream=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}"
        self.faults, self.cuts, self.requests = deque(), deque(), []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        gateway = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gateway.requests.append((self.command, self.path, self.headers))
        fault = gateway.faults.popleft() if gateway.faults else PASS
        if isinstance(fault, tuple):
            self._begin(fault[0], "text/html")
            self.wfile.write(fault[1].encode())
            return
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        url = gateway.upstream + self.path
        with (
            suppress(OSError, httpx2.RequestError),
            httpx2.stream(self.command, url, headers=headers, content=body, timeout=60) as reply,
        ):
            if fault is not LOSE_REPLY:
                self._begin(reply.status_code, reply.headers.get("Content-Type", ""))
                self._relay(reply)

    do_POST = do_DELETE = do_GET

    def _begin(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def _relay(self, reply):
        if not self.path.partition("?")[0].endswith("/events"):
            self.wfile.write(reply.read())
            return
        cut, last = self.server.cuts.popleft() if self.server.cuts else None, False
        for line in reply.iter_lines():
            self.wfile.write(f"{line}\n".encode())
            last |= line == f"event: {cut}"
            if last and not line:
                return
