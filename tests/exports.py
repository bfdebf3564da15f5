"""NetFlow and IPFIX datagrams, built field by field."""

import struct
from ipaddress import ip_address

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import COLUMNS, TCP, FlowBatch
from fogward_core.formats.netflow.datagrams import Datagram
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.formats.pairing.live import PAIRING_TIMEOUT, LivePairing

T0 = 1_700_000_000
DEVICE, SERVER = "192.168.1.5", "192.0.2.1"

# Element number and size.
ELEMENTS = {
    "size": (1, 8), "packets": (2, 8), "protocol": (4, 1), "flags": (6, 1), "src_port": (7, 2),
    "src": (8, 4), "dst_port": (11, 2), "dst": (12, 4), "last": (21, 4), "first": (22, 4),
    "interval": (34, 4), "sampler": (48, 1), "total_size": (85, 8), "total_packets": (86, 8),
    "reason": (136, 1), "start": (152, 8), "end": (153, 8), "boot": (160, 8),
    "nat_src": (225, 4), "nat_dst": (226, 4), "nat_src_port": (227, 2), "nat_dst_port": (228, 2),
    "old_nat_dst": (40002, 4), "old_nat_dst_port": (40004, 2), "nat_event": (230, 1),
    "src6": (27, 16), "dst6": (28, 16), "nat_dst6": (282, 16), "event": (233, 1),
    "asa_event": (33002, 2), "event_time": (323, 8), "out_size": (23, 8), "out_packets": (24, 8),
    "sent": (231, 8), "received": (232, 8), "sent_packets": (298, 8), "received_packets": (299, 8),
}  # fmt: skip


def record(src=DEVICE, src_port=40000, dst=SERVER, dst_port=443, at=0.0, lasts=0.0, **fields):
    """A field that is set to None is left out."""
    usual = {"protocol": TCP, "flags": 0, "packets": 1, "size": 60 * (fields.get("packets") or 1)}
    usual |= {"start": round((T0 + at) * 1000), "end": round((T0 + at + lasts) * 1000)}
    usual |= {"src": int(ip_address(src)), "dst": int(ip_address(dst))}
    usual |= {"src_port": src_port, "dst_port": dst_port}
    return {name: value for name, value in (usual | fields).items() if value is not None}


def reply(to, **changes):
    swapped = {"src": "dst", "dst": "src", "src_port": "dst_port", "dst_port": "src_port"}
    return to | {name: to[other] for name, other in swapped.items()} | changes


def flow_set(kind, body):
    return struct.pack("!HH", kind, 4 + len(body)) + body


def template(fields, version=10, number=256, options=False):
    """A name that begins with `reverse_` is the biflow element of that name."""
    layout = b""
    for name in fields:
        element, size = ELEMENTS[name.removeprefix("reverse_")]
        if name.startswith("reverse_"):
            layout += struct.pack("!HHI", 0x8000 | element, size, 29305)
        else:
            layout += struct.pack("!HH", element, size)
    if options:
        counts = (len(fields), 1) if version == 10 else (0, len(layout))
        return flow_set(3 if version == 10 else 1, struct.pack("!HHH", number, *counts) + layout)
    return flow_set(2 if version == 10 else 0, struct.pack("!HH", number, len(fields)) + layout)


def data(records, number=256):
    return flow_set(
        number,
        b"".join(
            each[name].to_bytes(ELEMENTS[name.removeprefix("reverse_")][1])
            for each in records
            for name in records[0]
        ),
    )


def message(*sets, version=10, at=0, uptime=0, sequence=0):
    body = b"".join(sets)
    if version == 9:
        return struct.pack("!HHIIII", 9, len(sets), uptime, T0 + int(at), sequence, 0) + body
    return struct.pack("!HHIII", 10, 16 + len(body), T0 + int(at), sequence, 0) + body


def export(*records, version=10, **header):
    return message(template(records[0], version), data(records), version=version, **header)


def v5(*records, uptime=0, sampling=0):
    names = ("src", "dst", "packets", "size", "first", "last", "src_port", "dst_port", "flags")
    rows = (
        struct.pack("!II8xIIIIHHxBB9x", *(each.get(name, 0) for name in names), each["protocol"])
        for each in records
    )
    return struct.pack("!HHII10xH", 5, len(records), uptime, T0, sampling) + b"".join(rows)


def decoded(*datagrams, decoder=None, address="exporter", port=1, captured=None):
    decoder = decoder or ExportDecoder()
    for number, payload in enumerate(datagrams, 1):
        decoder.feed(Datagram(number, payload, address, port, captured))
    return decoder.take()


def collected(*datagrams, gap=0.0):
    """The reports that a live collector makes of datagrams that arrive `gap` seconds apart."""
    return collected_at((n * gap, datagram) for n, datagram in enumerate(datagrams))


def collected_at(arrivals):
    decoder, pairing, batches, now = ExportDecoder(), LivePairing(), [], 0
    for now, datagram in arrivals:
        batches.append(pairing.take(now))
        pairing.add(decoded(datagram, decoder=decoder, captured=T0 + now), now)
    return FlowBatch.concat([*batches, pairing.take(now + 2 * PAIRING_TIMEOUT)])


def rows(batch):
    batch.check()
    columns = {name: getattr(batch, name).tolist() for name in COLUMNS}
    columns |= {name: list(map(format_address, columns[name])) for name in ("src", "dst")}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def described(records):
    """The rows of a RecordBatch."""
    columns = {name: getattr(records, name).tolist() for name in records.__slots__}
    columns |= {name: list(map(format_address, columns[name])) for name in ("src", "dst")}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def final(batch):
    """The last report of each flow."""
    return list({row["id"]: row for row in rows(batch)}.values())


def picked(row, names):
    return tuple(row[name] for name in names.split())
