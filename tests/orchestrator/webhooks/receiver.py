import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"a secret that only the tests use").decode()
PATH = "/hooks/path-that-is-a-secret"


class Receiver(ThreadingHTTPServer):
    """Verifies each webhook. A job's `metadata.replies` says how to answer its tries, the last repeating."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{PATH}"
        self.received, self.released = [], threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def of(self, job):
        return [hook for hook in self.received if hook["data"]["id"] == job["id"]]

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = Webhook(SECRET).verify(self.rfile.read(int(self.headers["content-length"])), self.headers)
        replies = hook["data"]["metadata"].get("replies", [204])
        reply = replies[min(len(self.server.of(hook["data"])), len(replies) - 1)]
        self.server.received.append(hook | {"id": self.headers["webhook-id"], "path": self.path})
        if reply == "hang":
            self.server.released.wait()
        elif reply != "drop":
            self.send_response(reply)
            self.send_header("location", "/elsewhere")
            self.end_headers()

    def log_message(self, *_):
        pass
