"""An OpenAI-compatible server on loopback, whose answers a test chooses."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789"


@contextlib.contextmanager
def serving(answer):
    """`answer` takes a source, and gives a text, a status, or (text, finish reason)."""
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.headers["Authorization"] != f"Bearer {KEY}":
                return self.send(
                    401, {"error": {"message": f"bad {self.headers['Authorization']}"}}
                )
            if body["model"] != "large":
                return self.send(404, {"error": {"message": f"no such model for {KEY}"}})
            source = body["messages"][-1]["content"].partition("\n")[2]
            with lock:
                server.active += 1
                server.most_active = max(server.most_active, server.active)
            time.sleep(server.delay)
            with lock:
                server.active -= 1
                given = answer(source)
                if not isinstance(given, int):
                    server.answered.append(source)
                    server.prompts.add(body["messages"][0]["content"])
            if isinstance(given, int):
                return self.send(given, {"error": {"message": "not now"}})
            text, reason = (given, "stop") if isinstance(given, str) else given
            choice = {"message": {"role": "assistant", "content": text}, "finish_reason": reason}
            self.send(
                200, {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}
            )

        def send(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answered, server.prompts = [], set()
        server.active = server.most_active = server.delay = 0
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
