"""An OpenAI-compatible server on loopback, whose answers a test chooses."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789"


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=lambda: {"Retry-After-Ms": "1"})


def error(status, message, **more):
    return Raw(status, {"error": {"message": message, **more}})


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def serving(answer, check=lambda body: None):
    """`answer` takes a source, and gives a content, a status, (content, finish reason) or a Raw.

    `check` takes a request's body, and may give a Raw instead.
    """
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.path, self.headers, body))
            if self.headers["Authorization"] != f"Bearer {KEY}":
                return self.send(
                    401, {"error": {"message": f"bad {self.headers['Authorization']}"}}
                )
            if body["model"] != "large":
                return self.send(404, {"error": {"message": f"no such model for {KEY}"}})
            if refusal := check(body):
                return self.reply(refusal)
            source = body["messages"][-1]["content"].partition("\n")[2]
            with lock:
                server.active += 1
                server.most_active = max(server.most_active, server.active)
            time.sleep(server.delay)
            with lock:
                server.active -= 1
                given = answer(source)
                if not isinstance(given, int | Raw):
                    server.answered.append(source)
                    server.prompts.add(body["messages"][0]["content"])
            if isinstance(given, int | Raw):
                return self.reply(given if isinstance(given, Raw) else error(given, "not now"))
            text, reason = given if isinstance(given, tuple) else (given, "stop")
            choice = {"message": {"role": "assistant", "content": text}, "finish_reason": reason}
            self.send(
                200, {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
            )

        def send(self, status, body):
            self.reply(Raw(status, body))

        def reply(self, raw):
            with contextlib.suppress(ConnectionError):  # the client has given up
                self.send_response(raw.status)
                for header in {"Content-Type": "application/json", **raw.headers}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(raw.body).encode())

        def log_message(self, *arguments):
            pass

    with Server(("127.0.0.1", 0), Handler) as server:
        server.answered, server.requests, server.prompts = [], [], set()
        server.active = server.most_active = server.delay = 0
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
