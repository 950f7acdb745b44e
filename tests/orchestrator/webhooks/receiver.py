import base64
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"a secret that only the tests use").decode()
OLD_SECRET = "whsec_" + base64.b64encode(b"the secret that it takes over from").decode()
PATH = "/hooks/path-that-is-a-secret"


class Receiver(ThreadingHTTPServer):
    """Verifies each webhook. A job's `metadata.replies` says how to answer its tries, the last repeating."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{PATH}"
        self.received, self.times, self.released = [], {}, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def of(self, job):
        return [hook for hook in self.received if hook["data"]["id"] == job["id"]]

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        hook, _ = (Webhook(secret).verify(body, self.headers) for secret in (SECRET, OLD_SECRET))
        self.server.times.setdefault(hook["data"]["id"], []).append(time.monotonic())
        replies = hook["data"]["metadata"].get("replies", [204])
        reply = replies[min(len(self.server.of(hook["data"])), len(replies) - 1)]
        self.server.received.append(hook | {"id": self.headers["webhook-id"], "path": self.path})
        if reply == "hang":
            self.server.released.wait()
        elif reply != "drop":
            self.send_response(reply)
            self.send_header("location", "/elsewhere")
            if reply == 429:
                self.send_header("retry-after", "2")
            self.end_headers()

    def log_message(self, *_):
        pass
