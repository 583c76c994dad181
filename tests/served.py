"""A web server on loopback that allows ranges, counts what it sends, and can be busy."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Served(ThreadingHTTPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.sent, self.refusals = folder, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            self.server.sent.append(len(body))
            self.wfile.write(body)

    def do_GET(self):
        if self.server.refusals:
            return self.answer(429, Retry_After=self.server.refusals.pop())
        if not (path := self.server.folder / self.path.lstrip("/")).is_file():
            return self.answer(404)
        whole, headers = (
            path.read_bytes(),
            {"Accept_Ranges": "bytes", "ETag": f'"{path.stat().st_mtime_ns}"'},
        )
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return self.answer(200, whole, **headers)
        body = whole[(start := int(asked[1])) : int(asked[2] or len(whole)) + 1]
        span = f"bytes {start}-{start + len(body) - 1}/{len(whole)}"
        return self.answer(206, body, Content_Range=span, **headers)

    do_HEAD = do_GET
