"""The names in the dns, tls, quic and dhcp events of Suricata's EVE log.

DNS events have three layouts. Version 1 (up to Suricata 4.0) has an event for each record of a
reply. Version 2 has one for the reply, with the device as its source. Version 3 (from Suricata 8)
says "request" and "response", lists the `queries`, and has the server as a reply's source.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import LRUCache

from fogward_core.base.addresses import IPV4_PREFIX
from fogward_core.base.flows import UNKNOWN
from fogward_core.base.names import LookupResult, NameKind, NameRecord
from fogward_core.errors import InputError
from fogward_core.formats.names import dns
from fogward_core.formats.names.lookups import LookupTable, Question
from fogward_core.formats.names.spelling import is_server_name, name_of_text
from fogward_core.formats.text.json_records import JsonObject, nested_field, read_field
from fogward_core.formats.text.spellings import parse_address, parse_mac, parse_port
from fogward_core.formats.text.times import parse_time

NAME_EVENTS = ("dns", "tls", "quic", "dhcp")
# Each of Suricata's threads logs at its own pace, so questions from minutes later may come between
# a question and its reply.
MAX_OVERTAKING = 1024

_NO_ADDRESS = IPV4_PREFIX + bytes(4)
_Exchange = tuple[bytes, int, bytes, int]  # the device, its port, the resolver, and the DNS id


@dataclass(slots=True)
class _Reply:
    question: Question
    at: float
    result: LookupResult
    records: list[dns.ResourceRecord] = field(default_factory=list)


class EveNameReader:
    """Turns EVE events into names, and matches the replies among them to their questions."""

    def __init__(self, lookups: LookupTable) -> None:
        self._lookups = lookups
        # For the replies that do not repeat their question.
        self._asked: LRUCache[_Exchange, Question] = LRUCache(MAX_OVERTAKING)
        self._reply: _Reply | None = None  # that later events may add to

    def read(self, event: JsonObject) -> list[NameRecord]:
        """Raises InputError if the event is damaged."""
        kind = event.get("event_type")
        if kind == "dns":
            return self._read_dns(event)
        return _host_name(event) if kind == "dhcp" else _server_name(event, f"{kind}.sni")

    def end_reply(self) -> list[NameRecord]:
        """The look-up whose reply was still open to more records."""
        reply, self._reply = self._reply, None
        if reply is None:
            return []
        addresses = dns.addresses_of(reply.question.name, reply.records)
        return self._lookups.answer(reply.question, reply.at, reply.result, addresses)

    def _read_dns(self, event: JsonObject) -> list[NameRecord]:
        body = event.get("dns")
        if not isinstance(body, dict):
            raise InputError("dns is missing")
        is_reply = body.get("type") in ("answer", "response")
        if not (exchange := _exchange(event, is_reply)):
            return []
        at = read_field(event, "timestamp", parse_time)
        asked = next(iter(_objects(body.get("queries"))), body)
        query_type = dns.QUERY_TYPES.get(str(asked.get("rrtype")), 0)
        question = Question(*exchange, read_field(asked, "rrname", name_of_text, ""), query_type)
        if not is_reply:
            ended = self.end_reply()
            self._asked[exchange] = question
            return ended + self._lookups.ask(question, at, spared=MAX_OVERTAKING)

        in_pieces = "version" not in body and body.keys().isdisjoint(("answers", "grouped"))
        if in_pieces or not (question.name and query_type):
            question = self._asked.get(exchange, question)
        ended = []
        if self._reply is None or self._reply.question != question:
            ended = self.end_reply()
            self._reply = _Reply(question, at, dns.result_of(dns.rcode_named(body.get("rcode"))))
        room = dns.MAX_RECORDS - len(self._reply.records)
        self._reply.records += _records(body, question.name)[:room]
        return ended if in_pieces else ended + self.end_reply()


def _exchange(event: JsonObject, is_reply: bool) -> _Exchange | None:
    """None if neither end is a DNS server, as in mDNS."""
    src, dest = (
        (
            read_field(event, f"{end}_ip", parse_address),
            read_field(event, f"{end}_port", parse_port),
        )
        for end in ("src", "dest")
    )
    from_server = is_reply and src[1] == dns.DNS_PORT
    if from_server and (dest[1] != dns.DNS_PORT or str(nested_field(event, "dns.version")) != "2"):
        src, dest = dest, src
    if dest[1] != dns.DNS_PORT:
        return None
    return *src, dest[0], read_field(event, "dns.id", parse_port, 0)


def _records(reply: JsonObject, asked: str) -> list[dns.ResourceRecord]:
    listed = _objects(reply.get("answers")) or [reply]
    if "answers" not in reply:  # the format `grouped` does not say whose the addresses are
        for kind in ("A", "AAAA"):
            if isinstance(values := nested_field(reply, f"grouped.{kind}"), list):
                listed += [{"rrtype": kind, "rdata": each} for each in values]
    records = []
    for each in listed[: dns.MAX_RECORDS]:
        with suppress(InputError):
            owner = read_field(each, "rrname", name_of_text, asked)
            if each.get("rrtype") == "CNAME":
                records.append(dns.ResourceRecord(owner, read_field(each, "rdata", name_of_text)))
            elif each.get("rrtype") in ("A", "AAAA"):
                records.append(dns.ResourceRecord(owner, read_field(each, "rdata", parse_address)))
    return records


def _objects(value: object) -> list[JsonObject]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _server_name(event: JsonObject, path: str) -> list[NameRecord]:
    if not is_server_name(name := read_field(event, path, name_of_text, "")):
        return []
    device, server = (read_field(event, end, parse_address) for end in ("src_ip", "dest_ip"))
    at = read_field(event, "timestamp", parse_time)
    return [NameRecord(at, NameKind.SERVER_NAME, device, name, (server,))]


def _host_name(event: JsonObject) -> list[NameRecord]:
    name = read_field(event, "dhcp.hostname", name_of_text, "")
    if not name or nested_field(event, "dhcp.dhcp_type") not in ("request", "inform", "ack"):
        return []
    for key in ("assigned_ip", "client_ip", "requested_ip"):
        if (device := read_field(event, f"dhcp.{key}", parse_address, _NO_ADDRESS)) != _NO_ADDRESS:
            at = read_field(event, "timestamp", parse_time)
            mac = read_field(event, "dhcp.client_mac", parse_mac, UNKNOWN)
            return [NameRecord(at, NameKind.HOST_NAME, device, name, mac=mac)]
    return []
