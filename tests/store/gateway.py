"""What stands between the official Elasticsearch client and OpenSearch in the tests.

It adapts the two things in which they differ: media types, and the header that names the product. It also
supplies what this build of the server lacks (TLS and credentials), and makes trouble on request.
"""

import http.client
import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Gateway(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, server_port, certificate_and_key=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = server_port
        self.url = f"{'https' if certificate_and_key else 'http'}://127.0.0.1:{self.server_port}"
        self.authorization = None
        """The header that requests must carry."""
        self.intercept = None
        """Takes the path, the body and `forward(body)`. Gives a status and a body, or None to hang up."""
        if certificate_and_key:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate_and_key)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def error(status, kind):
    return status, json.dumps({"error": {"type": kind, "reason": "so it goes"}, "status": status}).encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)

    def finish(self):
        self.upstream.close()
        super().finish()

    def forward(self, body):
        kind = re.sub(r"vnd\.elasticsearch\+|;.*", "", self.headers.get("Content-Type", "application/json"))
        self.upstream.request(self.command, self.path, body, {"Content-Type": kind})
        reply = self.upstream.getresponse()
        return reply.status, reply.read()

    def answer(self):
        gateway, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if gateway.authorization not in (None, self.headers.get("Authorization")):
            reply = error(401, "security_exception")
        else:
            intercept = gateway.intercept
            reply = intercept(self.path, body, self.forward) if intercept else self.forward(body)
        if reply is None:
            self.close_connection = True
            return
        self.send_response(reply[0])
        self.send_header("X-Elastic-Product", "Elasticsearch")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply[1])))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply[1])

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass
