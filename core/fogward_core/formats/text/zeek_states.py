"""What Zeek's `conn_state` and `history` prove about how a connection opened.

In a history, capitals are the originator's packets and small letters the responder's: S is a SYN,
H a SYN-ACK, A a bare ACK, D data, F a FIN, R a reset and C a packet with a bad checksum.
"""

from typing import NamedTuple

from fogward_core.base.flows import ACK, FIN, PSH, RST, SYN, TCP, UNKNOWN

# Zeek does not log PSH, but senders set it on the last segment of whatever they write.
_FLAGS = {"S": SYN, "H": SYN | ACK, "A": ACK, "D": PSH | ACK, "F": FIN, "R": RST}
_FLAGS |= {"I": FIN | RST, "Q": SYN}

# S1, RSTO and RSTR are missing because a half-open scan ends in them too.
_HANDSHAKE_BY_STATE = {"SF": 1, "S2": 1, "S3": 1, "S0": 0, "REJ": 0, "RSTOS0": 0, "SH": 0}


class Opening(NamedTuple):
    handshake: int
    refused: int
    tcp_flags: int


def opening(protocol: int, state: str, history: str, src_sent: int, dst_sent: int) -> Opening:
    """Unset texts are empty; `src_sent` and `dst_sent` are 1 for any packets, 0 or UNKNOWN."""
    if protocol != TCP:
        answered = _answered(state, history, src_sent, dst_sent)
        # A port-unreachable is logged as a flow of its own, so silence may hide a refusal.
        return Opening(answered, 0 if answered == 1 else UNKNOWN, UNKNOWN)
    handshake = _handshake(history) if history else _HANDSHAKE_BY_STATE.get(state, UNKNOWN)
    reset = state == "REJ" or ("r" in history and "h" not in history)
    refused = UNKNOWN if handshake == UNKNOWN else int(reset and not handshake)
    return Opening(handshake, refused, _tcp_flags(history))


def _handshake(history: str) -> int:
    if "h" in history and _any_of("AD", history.partition("h")[2]):
        return 1
    if "S" not in history:
        return UNKNOWN  # the opening was over before Zeek looked
    if _any_of("AD", history):
        # The originator went on though Zeek saw no SYN-ACK. Only the other side's data settles it.
        return 1 if "d" in history else UNKNOWN
    # Zeek does not look inside a packet with a bad checksum, which may have been the missing step.
    return UNKNOWN if _any_of("Cc", history) else 0


def _answered(state: str, history: str, src_sent: int, dst_sent: int) -> int:
    if state == "SF" or src_sent == dst_sent == 1:
        return 1
    unanswered = state == "S0" or (src_sent, dst_sent) == (1, 0)
    return 0 if unanswered and "c" not in history else UNKNOWN


def _tcp_flags(history: str) -> int:
    flags = 0
    for letter in history:
        flags |= _FLAGS.get(letter, 0)
    unread = not history or "C" in history
    return UNKNOWN if unread and not flags else flags


def _any_of(letters: str, history: str) -> bool:
    return not set(letters).isdisjoint(history)
