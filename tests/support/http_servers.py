"""Small HTTP servers on loopback that record their requests and can be told to fail."""

import hashlib
import http.client
import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(server):
    """Run the server in a thread."""
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Webhook(ThreadingHTTPServer):
    """A chat webhook. It answers with the queued `statuses` and then with 200, and `heard` lists the accepted texts."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        self.heard = []
        self.statuses = []


class BucketProxy(ThreadingHTTPServer):
    """A proxy in front of one bucket of the S3 server at the port `upstream`. `asked` lists the requested paths.

    Each fetch of an object meets the next of `troubles`: "busy" is a 503, "cut" breaks off half-way, and a function
    is called before the object is read.
    """

    def __init__(self, client, upstream):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.client = client
        self.upstream = upstream
        self.name = f"b{time.monotonic_ns()}"
        self.address = f"s3://{self.name}/in"
        self.asked = []
        self.troubles = []

    def put(self, key, body):
        """Store an object, past the proxy."""
        return self.client.put_object(Bucket=self.name, Key=key, Body=body)

    def fetched(self):
        """Return the keys of the objects that were fetched. Listings have a query, and are left out."""
        return [path.split("/", 2)[2] for path in self.asked if "?" not in path]


class _QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class _WebhookHandler(_QuietHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        text = json.loads(body)["text"]
        if status == 200:
            self.server.heard.append(text)
        self.send_response(status)
        self.send_header("Retry-After", "0")
        self.end_headers()


class _ProxyHandler(_QuietHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.path)
        trouble = server.troubles.pop(0) if server.troubles and "?" not in self.path else None
        if callable(trouble):
            trouble()
        upstream = http.client.HTTPConnection("127.0.0.1", server.upstream)
        upstream.request("GET", self.path, headers=dict(self.headers))
        answer = upstream.getresponse()
        body = b"" if trouble == "busy" else answer.read()
        self.send_response(503 if trouble == "busy" else answer.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if trouble == "cut" else body)


class ModelHub(ThreadingHTTPServer):
    """A Hugging Face Hub with one model, which is the files of `folder` at `commit`. `asked` lists the paths."""

    def __init__(self, folder, commit):
        super().__init__(("127.0.0.1", 0), _HubHandler)
        self.folder = folder
        self.commit = commit
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.asked = []


class _HubHandler(_QuietHandler):
    def do_HEAD(self):
        self._send_headers()

    def do_GET(self):
        self.wfile.write(self._send_headers())

    def _send_headers(self):
        """Start the answer, and return its body."""
        server = self.server
        server.asked.append(self.path)
        files = {path.name: path for path in server.folder.iterdir()}
        if "/resolve/" in self.path:
            body = files[self.path.rpartition("/")[2]].read_bytes()
        elif "/tree/" in self.path:
            tree = [{"type": "file", "path": name, "size": files[name].stat().st_size, "oid": name} for name in files]
            body = json.dumps(tree).encode()
        else:
            body = json.dumps({"id": "team/policy", "sha": server.commit}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Repo-Commit", server.commit)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.end_headers()
        return body
