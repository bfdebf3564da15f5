"""What one device has looked up: the domain behind each address, and tallies of its questions."""

import re
from bisect import bisect_right, insort
from dataclasses import dataclass
from itertools import islice
from typing import Any

from fogward_core.base.addresses import IPV4_PREFIX
from fogward_core.base.domains import is_public, registrable_domain
from fogward_core.base.names import LookupResult, NameKind, NameRecord

MAX_ADDRESSES, MAX_STATED, MAX_RECENT_NAMES, MAX_DOMAINS = 4096, 64, 512, 32
MAX_LOOKUP_TIMES, MAX_LONG_NAMES = 256, 8
MAX_WHOLE_NAMES, MAX_ANSWER_BYTES = 96, 8 * 16
TALLY_SECONDS = 6 * 3600.0  # after which the tallies start again
MIN_LONG_SUBDOMAIN = 8  # characters; a shorter one has no room for data
LOOKUP_LEAD = 10.0  # seconds by which a look-up comes before its call, at most

# Unknown, A, PTR, AAAA, SVCB and HTTPS: what a client asks in order to call or to log.
_USUAL_TYPES = 0, 1, 12, 28, 64, 65
_WHOLE_NAME = re.compile(r"\.(com|net|org|io)(\.|$)")  # before a search suffix
# An enum's member takes several times as long to find as a module's name.
_LOOKUP, _ANSWERED, _NO_SUCH_NAME = (
    NameKind.LOOKUP,
    LookupResult.ANSWERED,
    LookupResult.NO_SUCH_NAME,
)
_LOOPBACK = IPV4_PREFIX + b"\x7f"


@dataclass(slots=True)
class Subdomains:
    """A tally of the questions under one domain that had room for data."""

    first: float
    last: float
    example: str
    names: int = 0
    characters: int = 0
    data_questions: int = 0  # for text and other records that lead to no call, repeats included


class DeviceNames:
    """The names of one device, in bounded tables that forget their oldest entries first.

    Where a source reports no names, its flows to port 53 still show when the device looked
    something up, though not what.
    """

    def __init__(self) -> None:
        self.domains: dict[bytes, str] = {}  # by the addresses in the answers that it got
        # Whole names with their latest addresses, joined. Only locks read them.
        self.answers: dict[str, bytes] = {}
        self.revision = 0  # rises when an address in use gets another domain
        self.stated: dict[bytes, str] = {}  # TLS server names that no look-up bears out
        self.host_name: str | None = None
        self.has_lookups = False  # a source reports the answers that it gets
        self.is_resolver = False  # others ask it, so its questions are theirs
        self._lookup_times: list[float] = []  # in order
        self.subdomains: dict[str, Subdomains] = {}
        self.missing: dict[str, float] = {}  # public domains that do not exist, and when it asked
        self.missing_count = self.found_count = 0  # of different names, since `_tallied_since`
        self.most_subdomains = 0  # under any one domain
        self.long_names: tuple[str, ...] = ()  # of this period, under its most tallied domains
        self._recent: dict[int, None] = {}  # hashes, as a tunnel's names are long
        self._tallied_since = 0.0
        self._called_bare: dict[bytes, None] = {}  # a set would be three times as large

    def __len__(self) -> int:
        return sum(map(len, self._tables()))

    @property
    def shows_lookups(self) -> bool:
        """Whether any of its look-ups have been seen, as names or as flows."""
        return self.has_lookups or bool(self._lookup_times)

    def may_have_looked_up(self, call_start: float) -> bool:
        """Whether a flow to port 53 came just before a call, or is no longer remembered."""
        times = self._lookup_times
        if len(times) >= MAX_LOOKUP_TIMES // 2 and times[0] > call_start:
            return True
        before = bisect_right(times, call_start + 1)
        return before > 0 and call_start - times[before - 1] <= LOOKUP_LEAD

    def domain_of_call(self, address: bytes) -> str | None:
        """The domain of an address that is being called. It holds until `revision` rises."""
        if (domain := self.domains.get(address)) is None:
            if len(self._called_bare) >= MAX_STATED:
                self._called_bare.clear()
                self.revision += 1
            self._called_bare[address] = None
        return domain

    def add_lookup_time(self, start: float) -> None:
        insort(self._lookup_times, start)
        if len(self._lookup_times) > MAX_LOOKUP_TIMES:
            del self._lookup_times[: MAX_LOOKUP_TIMES // 2]

    def add(self, record: NameRecord) -> None:
        if record.kind is _LOOKUP:
            name, addresses = record.name, record.addresses
            domain, domains = registrable_domain(name), self.domains
            if addresses:
                for address in addresses:
                    if (known := domains.pop(address, None)) == domain:  # as it nearly always is
                        domains[address] = known
                    else:
                        self.revision += known is not None or address in self._called_bare
                        _put(domains, address, domain, MAX_ADDRESSES)
                        self.stated.pop(address, None)
                self.has_lookups = True
                self.add_answer(name, b"".join(addresses))
            if abs(record.at - self._tallied_since) > TALLY_SECONDS:
                self._restart_tallies(record.at)
            is_repeat = hash(name) in self._recent
            if not (is_repeat and record.query_type in _USUAL_TYPES):
                self._tally(record, domain, is_repeat)
        elif record.kind is NameKind.HOST_NAME:
            self.host_name = record.name
        else:
            for address in record.addresses:
                if address not in self.domains:
                    _put(self.stated, address, record.name, MAX_STATED)

    def add_answer(self, name: str, addresses: bytes) -> None:
        addresses, known = addresses[:MAX_ANSWER_BYTES], self.answers.pop(name, b"")
        if addresses in known and known:
            self.answers[name] = known
        else:
            _put(self.answers, name, (addresses + known)[:MAX_ANSWER_BYTES], MAX_WHOLE_NAMES)

    def answer_to(self, name: str) -> list[bytes]:
        """The latest addresses of a whole name, the newest first."""
        joined = self.answers.get(name, b"")
        return list(dict.fromkeys(joined[at : at + 16] for at in range(0, len(joined), 16)))

    def shrink(self) -> None:
        """Forgets the older half of everything."""
        for table in (*self._tables(), self.answers):
            for key in list(islice(table, len(table) // 2)):
                del table[key]

    def _tables(self) -> tuple[dict[Any, Any], ...]:
        return self.domains, self.stated, self.subdomains, self.missing, self._recent

    def _restart_tallies(self, at: float) -> None:
        self._tallied_since, self.missing_count, self.found_count = at, 0, 0
        self.most_subdomains = 0
        for table in (self.subdomains, self.missing, self._recent):
            table.clear()

    def _tally(self, record: NameRecord, domain: str, is_repeat: bool) -> None:
        _put(self._recent, hash(record.name), None, MAX_RECENT_NAMES)
        if domain.endswith((".arpa", ".local")):
            return
        if record.result is _ANSWERED:
            self.found_count += not is_repeat
        elif record.result is _NO_SUCH_NAME and not is_repeat and is_public(domain):
            self.missing_count += domain not in self.missing
            _put(self.missing, domain, record.at, MAX_DOMAINS)
        subdomain = record.name[: -len(domain) - 1]
        is_long = len(subdomain) >= MIN_LONG_SUBDOMAIN and not is_repeat
        # A name with an underscore is a service's own record, as in _sip._udp or _dmarc.
        wants_data = record.query_type not in _USUAL_TYPES and "._" not in f".{subdomain}"
        if record.result is _NO_SUCH_NAME and _WHOLE_NAME.search(subdomain):
            return
        if subdomain and (is_long or wants_data) and not _is_reputation_query(subdomain, record):
            if (tally := self.subdomains.get(domain)) is None:
                if len(self.subdomains) >= MAX_DOMAINS:
                    del self.subdomains[min(self.subdomains, key=self._names_under)]
                tally = self.subdomains[domain] = Subdomains(record.at, record.at, record.name)
            tally.last, tally.names = record.at, tally.names + (not is_repeat)
            tally.characters += len(subdomain) * (not is_repeat)
            tally.data_questions += wants_data
            self.most_subdomains = max(self.most_subdomains, tally.names)
            if not is_repeat and tally.names > max(self.most_subdomains // 2, 1):
                self.long_names = (*self.long_names, record.name)[-MAX_LONG_NAMES:]

    def _names_under(self, domain: str) -> int:
        return self.subdomains[domain].names + self.subdomains[domain].data_questions


def _is_reputation_query(subdomain: str, record: NameRecord) -> bool:
    """Such a service is asked about a reversed address, or answers from 127/8 (RFC 5782)."""
    octets = subdomain.split(".", 4)[:4]
    if len(octets) == 4 and all(each.isdigit() and len(each) <= 3 for each in octets):
        return True
    return bool(record.addresses) and any(e.startswith(_LOOPBACK) for e in record.addresses)


def _put(table: dict[Any, Any], key: object, value: object, room: int) -> None:
    """Makes the entry the newest. A plain dictionary, as flows look into these tables."""
    table.pop(key, None)
    table[key] = value
    if len(table) > room:
        for oldest in list(islice(table, room // 8)):
            del table[oldest]
