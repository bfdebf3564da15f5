"""What `--lan` makes, so that a phone can reach the console with no other preparation."""

import fcntl
import secrets
import socket
import struct
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path

from fogward_proto.runtime.files import write_atomically
from fogward_proto.runtime.names import is_name

PASSWORD_FILE = "password"
CERTIFICATE_FILE = "self-signed.pem"
_SIOCGIFADDR = 0x8915
_LETTERS = "abcdefghjkmnpqrstuvwxyz"  # easy to read, and all on a phone's first keyboard


def keep_password(file: Path) -> None:
    """Writes a random password of about 72 bits, unless the file exists."""
    if not file.exists():
        groups = ("".join(secrets.choice(_LETTERS) for _ in range(4)) for _ in range(4))
        write_atomically(file, f"{'-'.join(groups)}\n".encode())


def own_names() -> list[str]:
    name = socket.gethostname().partition(".")[0].lower()
    return [name, f"{name}.local", f"{name}.lan"] if is_name(name) else []


def private_addresses() -> list[str]:
    """Returns the IPv4 address of each interface that is on a private network."""
    found = []
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, interface in socket.if_nameindex():
            with suppress(OSError):  # it has no address
                reply = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", interface.encode()))
                found.append(IPv4Address(reply[20:24]))
    return [str(e) for e in found if not (e.is_global or e.is_loopback or e.is_link_local)]
