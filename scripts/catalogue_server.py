"""A STAC catalogue and its storage on loopback, for the tests and the benchmarks.

It serves a folder in ranges, and pages through the folder's items at /search. It runs as a process
of its own, since GDAL holds the interpreter's lock in some of its requests.
"""

from __future__ import annotations

import json
import random
import re
import subprocess
import sys
import threading
import time
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit
from urllib.request import ProxyHandler, build_opener


class Catalogue:
    """Starts the server, and steers it. A URL's first folder is ignored; see `fresh`."""

    def __init__(self, folder):
        command = [sys.executable, __file__, str(folder)]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.host = f"http://127.0.0.1:{self._process.stdout.readline().strip()}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def fresh(self, **settings):
        """Resets the counts, and gives an address of the folder that GDAL has not cached.

        Args:
            latency: Seconds before each reply.
            signature: The query that each file needs.
            login: The Authorization header that each file needs.
            expires: The requests after which neither is taken.
            faults: Statuses, "cut" or "stall", for a `rate` of the requests that match `where`.
        """
        self._control(settings)
        return f"{self.host}/{uuid.uuid4().hex}"

    @property
    def traffic(self):
        """The `bytes` that were sent, the `requests` as (path, login), and the `faults`."""
        return self._control(None)

    def _control(self, settings):
        body = None if settings is None else json.dumps(settings).encode()
        with build_opener(ProxyHandler({})).open(f"{self.host}/control", body) as reply:
            return json.load(reply)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    lock = threading.Lock()
    folder, settings, traffic, dice = Path(), {}, {}, random.Random(0)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        if url.path == "/control":
            if body:
                _reset(json.loads(body))
            return self._send(200, json.dumps(self.traffic).encode(), counts=False)
        with self.lock:
            self.traffic["requests"].append((self.path, self.headers.get("Authorization")))
            fault = self._fault()
        time.sleep(self.settings.get("latency", 0))
        if isinstance(fault, int):
            return self._send(fault, b"busy", {"Retry-After": "0"})
        if fault == "stall":
            self.close_connection = True
            return time.sleep(3)
        _, prefix, name = [*unquote(url.path).split("/", 2), ""][:3]
        if name == "search":
            query = json.loads(body) if body else dict(parse_qsl(url.query))
            return self._send(200, self._page(prefix, query), cut=fault)
        if name.startswith("token"):
            token = {"token": self.settings["signature"], "msft:expiry": "2099-01-01T00:00:00Z"}
            return self._send(200, json.dumps(token).encode())
        if not self._is_allowed(url.query):
            return self._send(403, b"AuthenticationFailed")
        return self._file(self.folder / name, fault)

    do_HEAD = do_POST = do_GET

    def _fault(self):
        settings = self.settings
        if not (settings.get("faults") and re.search(settings.get("where", ""), self.path)):
            return None
        is_due = len(self.traffic["requests"]) > settings.get("after", 0)
        if not (is_due and self.dice.random() < settings.get("rate", 1)):
            return None
        self.traffic["faults"] += 1
        return self.dice.choice(settings["faults"])

    def _is_allowed(self, query):
        signature, login = self.settings.get("signature"), self.settings.get("login")
        is_valid = signature in (None, query) and login in (None, self.headers.get("Authorization"))
        return is_valid and len(self.traffic["requests"]) <= self.settings.get("expires", 10**9)

    def _page(self, prefix, query):
        """Gives a page of the items. With `method=POST`, its link asks for the next one so."""
        start, limit = int(query.get("start", 0)), int(query.get("limit", 5))
        paths = sorted(self.folder.glob(f"{query.get('collections', '*')}/*/*.json"))
        base, items = f"http://{self.headers['Host']}/{prefix}", []
        for path in paths[start : start + limit]:
            items.append(json.loads(path.read_text()))
            for asset in items[-1]["assets"].values():
                if ":" not in asset["href"]:
                    place = (path.parent / asset["href"]).relative_to(self.folder).as_posix()
                    signature = self.settings.get("signature")
                    asset["href"] = f"{base}/{place}" + (f"?{signature}" if signature else "")
        following, link = {**query, "start": start + limit}, {"rel": "next"}
        if query.get("method") == "POST":
            link.update(href=f"{base}/search", method="POST", body=following)
        else:
            link.update(href=f"{base}/search?{urlencode(following)}")
        links = [link] if start + limit < len(paths) else []
        return json.dumps({"type": "FeatureCollection", "features": items, "links": links}).encode()

    def _file(self, path, fault):
        if ".." in path.parts or not path.is_file():
            return self._send(404, b"")
        size = path.stat().st_size
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        first, last = (int(asked[1]), min(int(asked[2]), size - 1)) if asked else (0, size - 1)
        if self.command == "HEAD":
            return self._send(200, b"", {"Content-Length": size, "Accept-Ranges": "bytes"})
        with path.open("rb") as file:
            file.seek(first)
            content = file.read(max(last + 1 - first, 0))
        headers = {"Content-Range": f"bytes {first}-{last}/{size}"} if asked else {}
        return self._send(206 if asked else 200, content, headers, cut=fault)

    def _send(self, status, content, headers=(), *, cut=None, counts=True):
        self.send_response(status)
        for key, value in {"Content-Length": len(content), **dict(headers)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if cut:
            content, self.close_connection = content[: len(content) // 2], True
        if self.command != "HEAD":
            with self.lock:
                self.traffic["bytes"] += len(content) * counts
            with suppress(OSError):
                self.wfile.write(content)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """A client that hangs up is no news."""


def _reset(settings):
    _Handler.settings, _Handler.dice = settings, random.Random(settings.get("seed", 0))
    _Handler.traffic = {"bytes": 0, "requests": [], "faults": 0}


if __name__ == "__main__":
    _Handler.folder = Path(sys.argv[1])
    _reset({})
    server = _Server(("127.0.0.1", 0), _Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
