"""A provider whose every byte and pause a test decides, and the proxy in front of it in this process."""

import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import uvicorn

from cachebench_agent import Transport
from cachebench_agent.proxy.app import Proxy
from cachebench_agent.proxy.server import server_config


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.requestline, [(k.lower(), v) for k, v in self.headers.items()], self.body))
        self.server.answer(self)

    def do_GET(self):
        self.do_POST()

    def begin(self, status=200, *headers):
        self.send_response_only(status)
        for name, value in (*headers, ("transfer-encoding", "chunked")):
            self.send_header(name, value)
        self.end_headers()

    def send(self, data):
        """Send one chunk. An empty one ends the reply."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def reply(self, data, status=200, *headers):
        self.begin(status, *headers)
        self.send(data)
        self.send(b"")


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def upstream(answer):
    """`answer` is given the handler of each request. The server's `seen` has their lines, headers and bodies."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.seen, server.url = answer, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def proxy_to(url, **options):
    """Give the address of a proxy. `options` are the transport's."""
    server = uvicorn.Server(server_config(Proxy(httpx2.URL(url), Transport(**options))))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
