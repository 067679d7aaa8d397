"""A small real web site on loopback."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # with its query
    headers: Message
    body: bytes


class Site:
    """Use it in a `with`. It answers any method with what `serve` last set for the path, or else 404."""

    def __init__(self, host="127.0.0.1"):
        self.pages = {}
        self.requests = []
        self.server = ThreadingHTTPServer((host, 0), Handler)
        self.server.site = self
        self.host, self.port = self.server.server_address

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    def url(self, path="/"):
        return f"http://{self.host}:{self.port}{path}"

    def serve(self, path, body="", *, status=200, content_type="text/html; charset=utf-8", headers=None):
        """The body is text, bytes, or a value to send as JSON. Returns the page's URL."""
        if not isinstance(body, str | bytes):
            body, content_type = json.dumps(body), "application/json"
        data = body.encode() if isinstance(body, str) else body
        self.pages[path] = status, {"Content-Type": content_type, "Content-Length": len(data), **(headers or {})}, data
        return self.url(path)

    def redirect(self, path, to):
        return self.serve(path, status=302, headers={"Location": to})


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        site, body = self.server.site, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.requests.append(Request(self.command, self.path, self.headers, body))
        status, headers, data = site.pages.get(self.path.partition("?")[0], (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):  # a client may hang up on a page that is too large
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *arguments):
        pass
