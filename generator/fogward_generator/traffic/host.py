"""Turns "this host did that" into flow records with believable packet and byte counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fogward_core.arrays import Array, Floats
from fogward_core.base.flows import ACK, FIN, ICMP, PSH, SYN, TCP, UDP, FlowBatch
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_generator.traffic.dns import AAAA, A, NamedService, StubResolver, named_service
from fogward_generator.traffic.lan import Lan

SEGMENT = 1448
TCP_HEADERS = 52
ECHO_REQUEST = 8
DNS_HEADERS = 46  # of IP, UDP and DNS, around the name in a question

_Columns = dict[str, ArrayLike]


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


@dataclass(eq=False, repr=False)
class SimulatedHost:
    """A host that collects in `flows` the flows that it opens between `begin` and `end`.

    Each method adds one flow for each start time in `at`. `services` holds the names by which it
    knows some addresses, and `names` the look-ups that a gateway would see it make.
    """

    address: Array
    lan: Lan
    random: np.random.Generator
    begin: float
    end: float
    resolver: StubResolver

    def __post_init__(self) -> None:
        self.other_devices = self.lan.devices[self.lan.devices != self.address]
        self.flows: list[FlowBatch] = []
        self.services: dict[bytes, NamedService] = {}
        self.names: list[NameRecord] = []

    def named(self, addresses: Array, domain: str, random: np.random.Generator) -> Array:
        """Gives the addresses one name under `domain`, and returns them."""
        service = named_service(random, domain, addresses)
        self.services |= dict.fromkeys(service.addresses, service)
        return addresses

    def named_apart(
        self, addresses: Array, domains: Sequence[str], random: np.random.Generator
    ) -> Array:
        """Gives each address a name under a domain of its own, and returns them."""
        for address, domain in zip(addresses.reshape(-1, 1), domains, strict=True):
            self.named(address, domain, random)
        return addresses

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

    def ask(
        self,
        at: Floats,
        names: Sequence[str],
        answers: Sequence[tuple[bytes, ...]] | None = None,
        result: LookupResult = LookupResult.ANSWERED,
        query_type: int = A,
        answer_size: float = 60,
    ) -> None:
        """DNS questions to the host's resolver, as flows and as names."""
        if self.resolver.encrypted:
            return
        size = DNS_HEADERS + np.array([len(name) for name in names], float)
        reply_size = size + self.around(answer_size, at, 0.6)
        lost_share = float(result is LookupResult.FAILED)
        self.request(at, self.resolver.server, 53, size, reply_size, lost_share)
        device, server = self.address.tobytes(), self.resolver.server.tobytes()
        self.names += [
            NameRecord(time, NameKind.LOOKUP, device, name, answer, result, query_type, server)
            for time, name, answer in zip(
                at.tolist(), names, answers or [()] * len(at), strict=True
            )
        ]

    def look_up(self, calls: FlowBatch, services: Mapping[bytes, NamedService]) -> None:
        """Asks for the name behind each call just before it, unless the answer is still cached."""
        order = np.argsort(calls.start, kind="stable")
        expiry: dict[NamedService, float] = {}
        times, asked = [], []
        for start, dst in zip(calls.start[order].tolist(), calls.dst[order].tolist(), strict=True):
            if (service := services.get(dst)) and start >= expiry.get(service, -np.inf):
                # Even without a cache, one answer serves the connections that open together.
                expiry[service] = start + (service.ttl if self.resolver.caches else 2.0)
                times.append(start)
                asked.append(service)
        at = np.array(times)
        at = np.maximum(at - self.around(0.04, at, 0.5), self.begin)
        names = [service.name for service in asked]
        self.ask(at, names, [service.addresses for service in asked])
        if self.resolver.asks_for_ipv6:
            self.ask(at, names, query_type=AAAA)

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
