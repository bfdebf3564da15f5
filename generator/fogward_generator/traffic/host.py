"""Turns "this host did that" into flow records with believable packet and byte counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fogward_core.arrays import Array, Floats
from fogward_core.base.flows import ACK, FIN, ICMP, PSH, SYN, TCP, UDP, FlowBatch
from fogward_generator.traffic.lan import Lan

SEGMENT = 1448
TCP_HEADERS = 52
ECHO_REQUEST = 8

_Columns = dict[str, ArrayLike]


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


@dataclass(eq=False, repr=False)
class SimulatedHost:
    """A host that collects in `flows` the flows that it opens between `begin` and `end`.

    Each method adds one flow for each start time in `at`.
    """

    address: Array
    lan: Lan
    random: np.random.Generator
    begin: float
    end: float

    def __post_init__(self) -> None:
        self.other_devices = self.lan.devices[self.lan.devices != self.address]
        self.flows: list[FlowBatch] = []

    def around(self, typical: float | Floats, at: Floats, spread: float = 0.25) -> Floats:
        """One value for each flow, scattered log-normally."""
        return typical * self.random.lognormal(0, spread, len(at))

    def any_of(self, choices: ArrayLike, at: Floats) -> Array:
        return self.random.choice(np.asarray(choices), len(at))

    def connect(
        self,
        at: Floats,
        dst: Array,
        port: ArrayLike,
        sent: Floats,
        received: Floats,
        lasting: Floats,
        turns: float | Floats = 2,
    ) -> None:
        """TCP connections that complete. `sent` and `received` are payload bytes."""
        out, back = np.maximum(sent / SEGMENT, turns), np.maximum(received / SEGMENT, turns)
        src_packets = np.ceil(self.random.integers(2, 5, len(at)) + out + back / 2)
        dst_packets = np.ceil(self.random.integers(1, 3, len(at)) + back + out / 2)
        columns: _Columns = {
            "duration": lasting,
            "src_packets": src_packets,
            "src_bytes": sent + src_packets * TCP_HEADERS,
            "dst_packets": dst_packets,
            "dst_bytes": received + dst_packets * TCP_HEADERS,
            "handshake": 1,
            "tcp_flags": SYN | ACK | PSH | FIN,
        }
        self._add(at, dst, port, TCP, columns)

    def fail_to_connect(
        self, at: Floats, dst: Array, port: ArrayLike, refused_share: float, max_tries: int = 1
    ) -> None:
        """TCP connections that fail: refused, or tried again until the host gives up."""
        refused = self.random.random(len(at)) < refused_share
        tries = np.where(refused, 1, self.random.integers(1, max_tries + 1, len(at)))
        columns: _Columns = {
            "duration": 2.0 ** (tries - 1) - 1 + refused * self.around(0.005, at, 1),
            "src_packets": tries,
            "src_bytes": tries * self.random.choice([40, 44, 48, 52, 60]),
            "dst_packets": refused,
            "dst_bytes": refused * 40,
            "handshake": 0,
            "refused": refused,
            "tcp_flags": SYN,
        }
        self._add(at, dst, port, TCP, columns)

    def stray(self, at: Floats, dst: Array, port: ArrayLike) -> None:
        """TCP segments outside any connection. A sensor that rejects them counts no packet."""
        packets = self.random.integers(0, self.random.choice([1, 3]), len(at))
        columns: _Columns = {
            "duration": 0,
            "src_packets": packets,
            "src_bytes": packets * self.random.choice([40, 52, 552]),
            "dst_packets": 0,
            "dst_bytes": 0,
            "tcp_flags": ACK,
        }
        self._add(at, dst, port, TCP, columns)

    def request(
        self,
        at: Floats,
        dst: Array,
        port: ArrayLike,
        size: float | Floats,
        reply_size: float | Floats,
        lost_share: float = 0.01,
        protocol: int = UDP,
    ) -> None:
        """A datagram or two and their replies. Sizes are IP bytes a packet."""
        answered = self.random.random(len(at)) >= lost_share
        packets = 1 + (self.random.random(len(at)) < 0.2)
        waited = np.where(answered, self.around(0.02, at, 1), (packets - 1) * self.around(3, at))
        self.stream(at, dst, port, packets, size, waited, packets * answered, reply_size, protocol)

    def stream(
        self,
        at: Floats,
        dst: Array,
        port: ArrayLike,
        packets: float | Array,
        size: float | Floats,
        lasting: float | Floats,
        replies: float | Array = 0,
        reply_size: float | Floats = 0,
        protocol: int = UDP,
        src_port: int | None = None,
    ) -> None:
        """Any run of datagrams. Sizes are IP bytes a packet."""
        packets, replies = np.ceil(packets), np.ceil(replies)
        if protocol == ICMP and src_port is None:
            src_port = ECHO_REQUEST
        columns: _Columns = {
            "duration": lasting * (packets + replies > 1),
            "src_packets": packets,
            "src_bytes": packets * np.clip(size, 28, 1500),
            "dst_packets": replies,
            "dst_bytes": replies * np.clip(reply_size, 28, 1500),
            "handshake": replies > 0,
        }
        self._add(at, dst, port, protocol, columns, src_port)

    def _add(
        self,
        at: Floats,
        dst: Array,
        port: ArrayLike,
        protocol: int,
        columns: _Columns,
        src_port: int | None = None,
    ) -> None:
        if len(at):
            ephemeral = self.random.integers(32768, 61000, len(at))
            flows = FlowBatch.of(
                id=np.zeros(len(at)),
                start=at,
                src=self.address,
                dst=dst,
                src_port=ephemeral if src_port is None else src_port,
                dst_port=port,
                protocol=protocol,
                **{"refused": 0, **columns},
            )
            self.flows.append(flows)
