"""NetFlow and IPFIX datagrams, built field by field."""

import struct
from ipaddress import ip_address

from fogward_core.base.addresses import format_address
from fogward_core.base.flows import COLUMNS, TCP, FlowBatch
from fogward_core.formats.netflow.decoder import ExportDecoder
from fogward_core.formats.netflow.pairing import PAIRING_TIMEOUT, LivePairing

T0 = 1_700_000_000
DEVICE, SERVER = "192.168.1.5", "192.0.2.1"

# Element number and size.
ELEMENTS = {
    "size": (1, 8), "packets": (2, 8), "protocol": (4, 1), "flags": (6, 1), "src_port": (7, 2),
    "src": (8, 4), "dst_port": (11, 2), "dst": (12, 4), "last": (21, 4), "first": (22, 4),
    "interval": (34, 4), "sampler": (48, 1), "total_size": (85, 8), "total_packets": (86, 8),
    "reason": (136, 1), "start": (152, 8), "end": (153, 8), "boot": (160, 8),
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


def collected(*datagrams, gap=0.0):
    """The reports that a live collector makes of datagrams that arrive `gap` seconds apart."""
    return collected_at((n * gap, datagram) for n, datagram in enumerate(datagrams))


def collected_at(arrivals):
    decoder, pairing, batches, now = ExportDecoder(), LivePairing(), [], 0
    for now, datagram in arrivals:
        batches.append(pairing.take(now))
        pairing.add("exporter", decoder.decode(datagram, "exporter", 1).records, now, T0 + now)
    return FlowBatch.concat([*batches, pairing.take(now + 2 * PAIRING_TIMEOUT)])


def rows(batch):
    batch.check()
    columns = {name: getattr(batch, name).tolist() for name in COLUMNS}
    columns |= {name: list(map(format_address, columns[name])) for name in ("src", "dst")}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def final(batch):
    """The last report of each flow."""
    return list({row["id"]: row for row in rows(batch)}.values())


def picked(row, names):
    return tuple(row[name] for name in names.split())
