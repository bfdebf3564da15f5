"""Who may read and write which topics, as a Mosquitto ACL file."""

from collections.abc import Iterable

from fogward_proto.pki.identity import KeyHolder, Role
from fogward_proto.runtime.topics import ANY_NODE, Topics

_HEADER = """\
# `fogward init`, `renew` and `revoke` rewrite this file from the keys that are good.
# Mosquitto needs `require_certificate true` and `use_identity_as_username true`.
"""


def mosquitto_acl(holders: Iterable[KeyHolder]) -> str:
    lines = []
    for name, role in sorted(holders):
        if role is Role.NODE:
            reads, writes = Topics(name).inputs, Topics(name).outputs
        elif role in (Role.TEACHER, Role.OPERATOR):
            reads, writes = Topics(ANY_NODE).outputs, Topics(ANY_NODE).inputs
        else:
            continue
        lines += ["", f"user {name}"]
        lines += [f"topic read {topic}" for topic in reads]
        lines += [f"topic write {topic}" for topic in writes]
    return _HEADER + "".join(f"{line}\n" for line in lines)
