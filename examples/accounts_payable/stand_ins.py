"""A bank and a Slack that keep everything in memory, for the tests and for trying the example."""

import json
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StandIns(ThreadingHTTPServer):
    request_queue_size = 100

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.payments: list[dict] = []
        self.messages: list[dict] = []
        # What goes wrong with the next payments: "refused", "request lost" or "reply lost".
        self.faults: list[str] = []

    def __enter__(self) -> "StandIns":
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: StandIns

    def do_GET(self) -> None:
        found = [each for each in self.server.payments if self.path == f"/bank/payments/{each['reference']}"]
        self.reply(200, found[0]) if found else self.reply(404, {})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.log_message("%s", body)
        if self.path == "/slack/chat.postMessage":
            self.server.messages.append(body)
            self.reply(200, {"ok": True})
        else:
            self.pay(body | {"booked_on": date.today().isoformat()})

    def pay(self, payment: dict) -> None:
        """This bank pays as often as it is asked to, even for one reference."""
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault in (None, "reply lost"):
            self.server.payments.append(payment)
        if fault in (None, "refused"):
            self.reply(422, {}) if fault else self.reply(201, payment)

    def reply(self, status: int, body: dict) -> None:
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    StandIns(8200).serve_forever()
