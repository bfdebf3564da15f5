"""Mosquitto as a site has it: with a password file, and TLS under a home-made CA."""

import getpass
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from fogward_proto.mqtt.broker import Broker
from tests.waiting import free_port

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
USER, PASSWORD = "fogward", "hunter2 ä#"


@contextmanager
def site_broker(folder):
    """Its certificate is for localhost, and not for 127.0.0.1."""
    if not (MOSQUITTO and shutil.which("mosquitto_passwd") and shutil.which("openssl")):
        pytest.skip("needs Mosquitto and OpenSSL: apt-get install mosquitto openssl")

    def run(*command):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    new = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
    ]
    for name in ("ca", "other"):
        run(*new, "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem")
    issued = "-CA ca.pem -CAkey ca.key -subj /CN=hub -addext subjectAltName=DNS:localhost"
    run(*new, *issued.split(), "-keyout", "hub.key", "-out", "hub.pem")
    run("mosquitto_passwd", "-c", "-b", "passwords", USER, PASSWORD)
    plain, secure = free_port(), free_port()
    (folder / "mosquitto.conf").write_text(
        f"user {getpass.getuser()}\npassword_file {folder}/passwords\nlog_dest none\n"
        f"max_queued_messages 0\nset_tcp_nodelay true\nlistener {secure} 127.0.0.1\n"
        f"certfile {folder}/hub.pem\nkeyfile {folder}/hub.key\nlistener {plain} 127.0.0.1\n"
    )
    with subprocess.Popen([MOSQUITTO, "-c", folder / "mosquitto.conf"]) as process:
        try:
            while not _listens(plain):
                assert process.poll() is None
                time.sleep(0.02)
            client = Broker("127.0.0.1", plain, username=USER, read_password=lambda: PASSWORD)
            yield SimpleNamespace(folder=folder, plain=plain, secure=secure, client=client)
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as caller:
        return not caller.connect_ex(("127.0.0.1", port))
