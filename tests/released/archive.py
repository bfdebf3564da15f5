"""The files of the first release, unpacked as on a gateway that has since been rebooted."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

BLOCKED = {"192.168.1.20", "192.168.1.21", "203.0.113.7", "203.0.113.8", "2001:db8:5::/64"}
ALLOWED = {"192.168.1.40/32", "198.51.100.0/24"}


def unpack(folder, name="0.1.0"):
    archive = Path(__file__).with_name(f"{name}.tar.xz")
    subprocess.run(["tar", "-xpf", archive, "--no-same-owner", "-C", folder], check=True)
    # On the boot that made them, their sanctions would run out as the kernel's uptime grows.
    for path in folder.glob("*/*.db"):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("UPDATE clock SET boot = 'an earlier one'")
    return folder
