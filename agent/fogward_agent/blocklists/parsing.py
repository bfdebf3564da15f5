"""Reads the forms in which blocklists are published. No error quotes the list."""

import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from socket import AF_INET, AF_INET6, inet_pton
from typing import IO, Any
from urllib.parse import urlsplit

import numpy as np

from fogward_agent.blocklists.blocklist import Blocklist
from fogward_core.arrays import distinct
from fogward_core.base.addresses import IPV4_PREFIX, pack_address, parse_network
from fogward_core.base.domains import read_domain
from fogward_core.base.public_addresses import CARRIER_RANGES, NEVER_PUBLIC
from fogward_core.errors import InputError
from fogward_core.listed.entries import HASH, Entries, name_hash
from fogward_core.listed.ranges import AddressRanges

MAX_LIST_BYTES = 64 * 2**20  # packed or unpacked
MAX_LIST_ENTRIES = 2_000_000
MAX_LINE = 65_536  # characters
MAX_SPANS = {4: 2**24, 16: 2**112}  # a /8 and a /16; a wider entry is a mistake, or lists bogons

# Left out where a list has them whole, as bogons. Some VPNs use the range for benchmarks.
_SHARED = *CARRIER_RANGES, "198.18.0.0/15"
_LOCAL_SUFFIXES = ".local", ".localdomain", ".localhost", ".lan", ".internal", ".arpa"
_SINKS = {"0.0.0.0", "127.0.0.1", "::", "::1", "0"}
_OWN_NAMES = {"localhost", "localhost.localdomain", "broadcasthost"}  # with which hosts files begin
_JSON_KEYS = "cidr", "ip_address", "ioc_value", "ip", "domain", "url"
_CSV_COLUMNS = 3  # in which a domain or a URL counts; later ones may name a malware or a report

_JSON = re.compile(r'\s*(\{|\[\s*[{"\]])')
_NEXT_VALUE = re.compile(r"\S")
_URL = re.compile(r"[a-z]{2,8}://", re.IGNORECASE)
_WITH_PORT = re.compile(r"(?:([^:]+)|\[(.+)\]):\d{1,5}")
_ADBLOCK_DOMAIN = re.compile(r"\|\|([^/^$]+)\^\|?(?:\$(?:important|all))?")
_OTHER_ADBLOCK_RULE = re.compile(r"@@|\||\S*#[@?$%]?#")
_SEPARATOR = re.compile("[,;\t]")


def read_file(path: Path) -> Blocklist:
    """Raises InputError, whose text completes "the list cannot be used: ..."."""
    try:
        if path.exists() and not path.is_file():
            raise InputError("it is not a regular file")
        with path.open("rb") as file:
            return parse(read_limited(file))
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from None


def read_limited(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    if len(content := stream.read(MAX_LIST_BYTES + 1)) > MAX_LIST_BYTES:
        raise InputError(f"it is larger than {MAX_LIST_BYTES >> 20} MiB")
    return content


def parse(content: bytes) -> Blocklist:
    """Raises InputError for what is no list. One with nothing but comments has no entries.

    >>> len(parse(b"; DROP\\n192.0.2.0/24 ; SBL1\\n10.0.0.0/8\\n0.0.0.0 bad.example # why"))
    2
    """
    content = _unpacked(_unpacked(content))  # a server may pack a packed file again
    text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), "replace")
    start, reader = text.read(MAX_LINE).lstrip(), _ListReader()
    text.seek(0)
    if not start:
        raise InputError("it is empty")
    if start.startswith("<"):
        raise InputError("it is a web page, and not a list")
    if _JSON.match(start):
        reader.add_json(text.read())
    else:
        reader.add_lines(iter(lambda: text.readline(MAX_LINE), ""))
    return reader.finish()


def _unpacked(content: bytes) -> bytes:
    try:
        if content.startswith(b"\x1f\x8b"):
            return read_limited(gzip.GzipFile(fileobj=io.BytesIO(content)))
        if content.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            # Only these two are unpacked a piece at a time.
            kinds = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
            if len(files := archive.infolist()) != 1 or files[0].compress_type not in kinds:
                raise InputError("it is an archive, and not of one list")
            return read_limited(archive.open(files[0]))
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile):
        raise InputError("it is packed, and cut off or damaged") from None
    return content


class _ListReader:
    """Collects entries as packed bytes. Each `_add` method returns whether it knew the form."""

    def __init__(self) -> None:
        self._ends = {4: bytearray(), 16: bytearray()}  # by the size of an address
        self._hashes = bytearray()
        self._taken = self._left_out = self._unreadable = self._first_unreadable = 0
        self._other_rows = 0

    def add_lines(self, lines: Iterable[str]) -> None:
        for number, line in enumerate(lines, 1):
            line = line.strip().lstrip("\ufeff")
            # The first two forms are most of the lines of the largest lists.
            if line[:8] == "0.0.0.0 " and self._add_name(line[8:], with_subdomains=False):
                continue
            if not line or line[0] in "#;!" or self._add_address(line):
                continue
            if not (self._add_name(line, with_subdomains=True) or self._add_line(line)):
                self._unreadable += 1
                self._first_unreadable = self._first_unreadable or number
        if self._other_rows and not self._taken + self._left_out:
            raise InputError("it is a table without an address or a domain")

    def add_json(self, text: str) -> None:
        """Takes one document, or one on each line. A record is dropped as soon as it is read."""
        decoder, end = json.JSONDecoder(object_hook=self._add_record), 0
        while found := _NEXT_VALUE.search(text, end):
            try:
                value, end = decoder.raw_decode(text, found.start())
            except (json.JSONDecodeError, RecursionError):
                raise InputError("it is JSON that is cut off or damaged") from None
            for each in value if isinstance(value, list) else ():
                self._unreadable += isinstance(each, str) and not self._add(each)
        if not self._taken + self._left_out:
            raise InputError("it is JSON without an address or a domain")

    def finish(self) -> Blocklist:
        if self._unreadable > self._taken + self._left_out:
            first = f", such as line {self._first_unreadable}," if self._first_unreadable else ""
            raise InputError(f"most of its lines{first} have no address, network or domain")
        ranges = AddressRanges.of_packed(self._ends[4], self._ends[16])
        bogons = [each for each in _SHARED if _has_both_ends(ranges, each)]
        unlisted = AddressRanges.of([*NEVER_PUBLIC, *bogons])
        entries = Entries(ranges.without(unlisted), distinct(np.frombuffer(self._hashes, HASH)))
        left_out = self._left_out + ranges.count_touching(unlisted)
        return Blocklist(entries, left_out, self._unreadable)

    def _add_record(self, record: dict[str, Any]) -> None:
        if isinstance(value := next(filter(None, map(record.get, _JSON_KEYS)), None), str):
            self._left_out += not self._add(value)

    def _add_line(self, line: str) -> bool:
        if _URL.match(line):
            return self._add_url(line.split()[0])
        if rule := _ADBLOCK_DOMAIN.fullmatch(line):
            return self._add(rule[1])
        if _OTHER_ADBLOCK_RULE.match(line):
            return self._leave_out()
        line = line.partition("#")[0]
        first, *others = line.partition(";")[0].split()
        if others and first in _SINKS:
            for name in others:
                if not (name in _OWN_NAMES or name in _SINKS or self._add_address(name)):
                    self._add_name(name, with_subdomains=False)
            return True
        if others and (others[0] in _OWN_NAMES or others[0].startswith("ip6-")):
            return True
        if len(others) > 1 and others[0] == "-":
            return self._add_address(f"{first}-{others[1]}")
        return self._add_fields(line)

    def _add_fields(self, line: str) -> bool:
        """A line with one destination and remarks, a row of a table, or several addresses."""
        words = line.partition(";")[0].replace(",", " ").split()
        if words and self._add_address(words[0]):
            all(map(self._add_address, words[1:]))
            return True
        fields = [each.strip(" \"'") for each in _SEPARATOR.split(line)]
        if any(map(self._add, fields[:_CSV_COLUMNS])) or (words and self._add(words[0])):
            return True
        if any(map(self._add_address, fields[_CSV_COLUMNS:])):
            return True
        # A table's header, its row about a file's hash, or the first line of a list of filters.
        self._other_rows += len(fields) > _CSV_COLUMNS
        return len(fields) > _CSV_COLUMNS or line.startswith("[Adblock")

    def _add(self, text: str) -> bool:
        if _URL.match(text):
            return self._add_url(text)
        if found := _WITH_PORT.fullmatch(text):
            text = found[1] or found[2]
        domain = text.removeprefix("*").removeprefix(".")
        return self._add_address(text) or self._add_name(domain, with_subdomains=True)

    def _add_url(self, url: str) -> bool:
        """One bad file on a site such as github.com says nothing about the rest of the site."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
        except ValueError:
            return False
        if self._add_address(host):
            return True
        if (parts.path.strip("/") or parts.query or parts.fragment) and port in (None, 80, 443):
            return self._leave_out()
        return self._add_name(host, with_subdomains=False)

    def _add_name(self, text: str, *, with_subdomains: bool) -> bool:
        if not (name := read_domain(text)):
            return False
        if name.endswith(_LOCAL_SUFFIXES):
            return self._leave_out()
        self._hashes += name_hash(name, with_subdomains=with_subdomains)
        return self._count()

    def _add_address(self, text: str) -> bool:
        """An address, a network or a range."""
        try:
            first, last = _ends_of(text)
        except (OSError, ValueError):
            return False
        if first != last and int.from_bytes(last) - int.from_bytes(first) >= MAX_SPANS[len(last)]:
            return self._leave_out()
        self._ends[len(first)] += first + last
        return self._count()

    def _leave_out(self) -> bool:
        self._left_out += 1
        return True

    def _count(self) -> bool:
        self._taken += 1
        if self._taken > MAX_LIST_ENTRIES:
            raise InputError(f"it has more than {MAX_LIST_ENTRIES:,} entries")
        return True


def _ends_of(text: str) -> tuple[bytes, bytes]:
    """The first and last address. `ipaddress` would take five times as long."""
    if "-" in text:
        first, last = map(_packed, text.split("-"))
        if len(first) != len(last) or first > last:
            raise ValueError
        return first, last
    address, slash, length = text.partition("/")
    packed = _packed(address)
    if not slash:
        return packed, packed
    if not length.isdecimal() or (":" in address and len(packed) == 4):
        network = parse_network(text)
        return network.network_address.packed, network.broadcast_address.packed
    size, number = len(packed), int.from_bytes(packed)
    hosts = (1 << 8 * size - int(length)) - 1
    return (number & ~hosts).to_bytes(size), (number | hosts).to_bytes(size)


def _packed(address: str) -> bytes:
    if ":" in address:
        return inet_pton(AF_INET6, address).removeprefix(IPV4_PREFIX)
    return inet_pton(AF_INET, address)


def _has_both_ends(ranges: AddressRanges, cidr: str) -> bool:
    network = parse_network(cidr)
    return all(ranges.has(pack_address(str(network[each]))) for each in (0, -1))
