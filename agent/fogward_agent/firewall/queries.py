"""The questions that are asked too often to start nft for. Numbers are from nf_tables.h."""

from fogward_agent.firewall.rules import NAME
from fogward_agent.netlink import messages

_GET_TABLE, _GET_GENERATION, _GET_OBJECT = 0xA01, 0xA10, 0xA13
_TABLE_NAME, _GENERATION_ID = 1, 1
_OBJECT_NAME, _OBJECT_TYPE, _OBJECT_DATA = 2, 3, 4
_COUNTER, _COUNTER_PACKETS = 1, 2

_INET = bytes([1, 0, 0, 0])  # a struct nfgenmsg with the table's family
_OUR_TABLE = messages.attribute(_TABLE_NAME, NAME.encode() + b"\0")


def generation() -> int:
    """Rises by one with every transaction on any table, and not when an element expires."""
    return int.from_bytes(_ask(_GET_GENERATION)[_GENERATION_ID])


def table_exists() -> bool:
    try:
        _ask(_GET_TABLE, _OUR_TABLE)
    except FileNotFoundError:
        return False
    return True


def packets_counted(counter: str) -> int:
    """0 if the counter is gone."""
    name = messages.attribute(_OBJECT_NAME, counter.encode() + b"\0")
    kind = messages.attribute(_OBJECT_TYPE, _COUNTER.to_bytes(4))
    try:
        answer = _ask(_GET_OBJECT, _OUR_TABLE + name + kind)
    except FileNotFoundError:
        return 0
    return int.from_bytes(messages.attributes(answer[_OBJECT_DATA], 0)[_COUNTER_PACKETS])


def _ask(question: int, attributes: bytes = b"") -> dict[int, bytes]:
    ((_, _, answer),) = messages.ask(messages.NETFILTER, question, _INET + attributes, dump=False)
    return messages.attributes(answer, len(_INET))
