"""The agent's peak memory with everything on, alone and as a member of a fleet.

sudo .venv/bin/python -m benchmarks.memory [alone] [member]

Conntrack and names are read in a network namespace that this makes for itself. The flows, names
and labels of normal work come over MQTT, events go to a webhook, and the metrics are fetched.
"""

import asyncio
import compileall
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from benchmarks import workload
from benchmarks.rig import new_agent, new_member
from tests.gateway.testbed import missing

ROLES = {"alone": new_agent, "member": new_member}
_INSIDE = "--inside-namespace"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def peak_with_everything_on(role):
    """In megabytes. It needs root."""
    for package in ("agent", "cli", "core", "proto"):  # as pip does; compiling takes memory
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    command = ["unshare", "--net", sys.executable, "-m", __spec__.name, _INSIDE, role]
    return float(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


async def _measure(role):
    with HTTPServer(("127.0.0.1", 0), Webhook) as webhook:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        notify = f"json://127.0.0.1:{webhook.server_port}"
        async with ROLES[role](conntrack=True, broker_input=True, notify=notify) as sender:
            await sender.saturate(workload.with_labels())
            if sender.agent.metric("problems"):
                raise RuntimeError(f"a part of the agent does not work:\n{sender.agent.log}")
            return sender.peak()


def main(*arguments):
    if arguments[:1] == (_INSIDE,):
        if Path("/proc/self/ns/net").readlink() == Path(f"/proc/{os.getppid()}/ns/net").readlink():
            sys.exit("This must run in a network namespace of its own.")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        print(asyncio.run(_measure(arguments[1])))
    elif reason := missing("unshare"):
        sys.exit(f"This benchmark {reason}.")
    else:
        for role in arguments or ROLES:
            print(f"Peak memory, {role}: {peak_with_everything_on(role):.1f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
