"""A gateway, two devices and the outside world, each in a network namespace of its own.

    device, neighbour ── lan (a bridge) ── gateway ── wan ── server

No namespace has a link to the machine's own network, so no packet can leave the test bed.
"""

import os
import secrets
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress

LAN, LAN6 = "192.168.77.0/24", "fd77::/64"
GATEWAY, GATEWAY6 = "192.168.77.1", "fd77::1"
DEVICE, DEVICE6, DEVICE_MAC = "192.168.77.10", "fd77::10", "02:00:00:00:00:10"
NEIGHBOUR, NEIGHBOUR6, NEIGHBOUR_MAC = "192.168.77.20", "fd77::20", "02:00:00:00:00:20"
UPLINK, UPLINK6 = "198.51.100.2", "2001:db8:1::2"
ROUTER, ROUTER6 = "198.51.100.1", "2001:db8:1::1"
# The server's namespace answers for all of INTERNET.
INTERNET, INTERNET6 = "203.0.113.0/24", "2001:db8:2::/64"
SERVER, SERVER6 = "203.0.113.10", "2001:db8:2::10"
STRANGER, STRANGER6 = "203.0.113.66", "2001:db8:2::66"

LONGEST_LIFE = 300  # seconds; whatever a test starts ends by itself


def missing(*programs):
    """Why a test bed with these programs cannot be built here, if it cannot."""
    if os.geteuid() != 0:
        return "needs root, to make network namespaces"
    absent = [name for name in ("ip", "nft", *programs) if not shutil.which(name)]
    return f"needs {', '.join(absent)}" if absent else None


class Host:
    def __init__(self, namespace, stack):
        self.namespace = namespace
        self.prefix = ["ip", "netns", "exec", namespace]
        self._stack = stack
        subprocess.run(["ip", "netns", "add", namespace], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "del", namespace], check=True)
        self.run("sysctl", "-qw", "net.ipv6.conf.default.accept_dad=0")
        self.ip("link set lo up")

    def run(self, *command, check=True, timeout=60, **options):
        command = [*self.prefix, *map(str, command)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
        assert not (check and result.returncode), (command, result.stdout, result.stderr)
        return result

    def ip(self, *lines):
        self.run("ip", "-batch", "-", input="\n".join(lines) + "\n")

    def start(self, *command, **options):
        """Runs in the background, in a process group that ends with the test bed."""
        command = [*self.prefix, "timeout", "-k", "5", str(LONGEST_LIFE), *map(str, command)]
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        process = subprocess.Popen(command, start_new_session=True, **quiet | options)
        self._stack.enter_context(process)
        self._stack.callback(end, process)
        return process


def end(process, how=signal.SIGKILL):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, how)
    process.wait(30)


class Bed:
    def __enter__(self):
        self._stack = ExitStack()  # the hosts add their processes to it later
        with ExitStack() as on_failure:
            on_failure.push(self._stack)
            tag = secrets.token_hex(3)
            self.gateway, self.device, self.neighbour, self.server = (
                Host(f"fogward-{tag}-{role}", self._stack)
                for role in ("gateway", "device", "neighbour", "server")
            )
            self._wire()
            on_failure.pop_all()
        return self

    def __exit__(self, *failure):
        self._stack.close()

    def add_device(self, role, ipv4):
        """One more host on the LAN."""
        host = Host(self.gateway.namespace.replace("gateway", role), self._stack)
        self.gateway.ip(
            f"link add {role} type veth peer name eth0 netns {host.namespace}",
            f"link set {role} master lan up",
        )
        host.ip(*_addressed("eth0", f"{ipv4}/24"), f"route add default via {GATEWAY}")
        return host

    def _wire(self):
        self.gateway.run("sysctl", "-qw", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
        self.gateway.ip(
            "link add lan type bridge",
            f"link add wan type veth peer name eth0 netns {self.server.namespace}",
            *_addressed("lan", f"{GATEWAY}/24", f"{GATEWAY6}/64"),
            *_addressed("wan", f"{UPLINK}/24", f"{UPLINK6}/64"),
            *_routed_via(ROUTER, ROUTER6),
        )
        self.server.ip(
            *_addressed("eth0", f"{ROUTER}/24", f"{ROUTER6}/64"),
            *(f"address add {each} dev lo" for each in (SERVER, SERVER6, STRANGER, STRANGER6)),
            f"route add local {INTERNET} dev lo",
            f"route add {LAN} via {UPLINK}",
            f"route add {LAN6} via {UPLINK6}",
        )
        for port, host, mac, ipv4, ipv6 in (
            ("port1", self.device, DEVICE_MAC, DEVICE, DEVICE6),
            ("port2", self.neighbour, NEIGHBOUR_MAC, NEIGHBOUR, NEIGHBOUR6),
        ):
            self.gateway.ip(
                f"link add {port} type veth peer name eth0 address {mac} netns {host.namespace}",
                f"link set {port} master lan up",
            )
            host.ip(
                *_addressed("eth0", f"{ipv4}/24", f"{ipv6}/64"), *_routed_via(GATEWAY, GATEWAY6)
            )


def _addressed(link, *addresses):
    return [*(f"address add {each} dev {link}" for each in addresses), f"link set {link} up"]


def _routed_via(ipv4, ipv6):
    return f"route add default via {ipv4}", f"route add ::/0 via {ipv6}"
