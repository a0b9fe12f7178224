"""Serves the working folder on loopback, as a cloud store does: in ranges, and only to a request
with the signature that is its argument, or with a login, which may also list folders. It prints its
port. A URL's first folder is ignored, so that a test can have addresses that are new to GDAL."""

import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        url = urlsplit(self.path)
        file = Path(unquote(url.path).split("/", 2)[-1])
        if url.query != sys.argv[1] and "Authorization" not in self.headers:
            return self.send_error(403)
        if ".." in file.parts or file.is_absolute():
            return self.send_error(403)
        if file.is_dir() and url.path.endswith("/") and "Authorization" in self.headers:
            return self.index(file, url.path)
        if not file.is_file():
            return self.send_error(404)
        content = file.read_bytes()
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(206 if asked else 200)
        if asked:
            first, last = int(asked[1]), min(int(asked[2]), len(content) - 1)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(content)}")
            content = content[first : last + 1]
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def index(self, folder, path):
        """As Apache gives it, which GDAL can read."""
        self.send_response(200)
        self.end_headers()
        names = (quote(entry.name) + "/" * entry.is_dir() for entry in folder.iterdir())
        links = "".join(f'<a href="{name}">{name}</a>\n' for name in names)
        return f"<html>\n<title>Index of {path.rstrip('/')}</title>\n{links}</html>\n".encode()

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
