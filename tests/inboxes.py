"""A webhook and a mail server on loopback, which keep what they get.

As a program it serves the two ports given, and prints each message as a line of JSON.
"""

import email
import email.policy
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller


class Webhook(ThreadingHTTPServer):
    """Answers with `status`, or never while that is None."""

    def __init__(self, port=0, keep=None):
        super().__init__(("127.0.0.1", port), _Handler)
        self.messages, self.status, self.attempts = [], 200, 0
        self.keep = keep or self.messages.append
        self.closing = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"json://{self.address}/hook/s3cret"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *failure):
        self.closing.set()
        self.shutdown()
        self.server_close()

    @property
    def titles(self):
        return [each["title"] for each in self.messages]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        self.server.attempts += 1
        if status is None:
            self.server.closing.wait()
            return
        if status == 200:
            self.server.keep(message | {"by": "webhook", "time": time.time()})
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class MailServer:
    """Refuses the recipient nobody@."""

    def __init__(self, port, keep=None, **options):
        self.messages = []
        self._keep = keep or self.messages.append
        self._controller = Controller(self, "127.0.0.1", port, ready_timeout=60, **options)
        self.url = f"mailto://127.0.0.1:{port}?from=gateway@example.org&to=me@example.org"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *failure):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        parts = {"title": mail["Subject"], "message": mail.get_body().get_content()}
        about = {"headers": mail.keys(), "type": mail.get_content_type(), "to": envelope.rcpt_tos}
        self._keep(parts | about | {"by": "mail", "time": time.time()})
        return "250 OK"


def _print(message):
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


if __name__ == "__main__":
    with Webhook(int(sys.argv[1]), _print), MailServer(int(sys.argv[2]), _print):
        _print({"by": "ready"})
        threading.Event().wait()
