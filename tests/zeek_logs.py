"""Small Zeek conn logs for tests."""

ROW = {
    "ts": "1700000000.250000",
    "uid": "CaaaaaaaaaaaaaaaaA",
    "id.orig_h": "192.168.1.20",
    "id.orig_p": "40000",
    "id.resp_h": "203.0.113.9",
    "id.resp_p": "443",
    "proto": "tcp",
    "service": "ssl",
    "duration": "1.500000",
    "orig_bytes": "100",
    "resp_bytes": "2000",
    "conn_state": "SF",
    "local_orig": "T",
    "local_resp": "F",
    "missed_bytes": "0",
    "history": "ShADadFf",
    "orig_pkts": "6",
    "orig_ip_bytes": "420",
    "resp_pkts": "5",
    "resp_ip_bytes": "2268",
    "tunnel_parents": "-",
}
HEADER_LINES = 7


def header(fields=ROW, name="conn"):
    return (
        "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n"
        f"#path\t{name}\n#open\t2023-11-14-22-13-20\n" + "\t".join(["#fields", *fields]) + "\n"
    )


def line(changes=None, fields=ROW):
    cells = ROW | (changes or {})
    return "\t".join(cells[field] for field in fields) + "\n"


def log(*changes, fields=ROW):
    """A log with one row for each dict of cells that differ from ROW."""
    rows = "".join(line(change, fields) for change in changes)
    return header(fields) + rows + "#close\t2023-11-14-23-00-00\n"


def numbered_log(count):
    """Each row's source port is its place in the log, from 0."""
    return log(*({"id.orig_p": str(port)} for port in range(count)))


_CONNECTION = {field: ROW[field] for field in list(ROW)[:6]} | {"ts": "1700000000.000000"}
DNS_ROW = _CONNECTION | {
    "id.resp_h": "192.168.1.1",
    "id.resp_p": "53",
    "proto": "udp",
    "trans_id": "7",
    "query": "cloud.example.com",
    "qtype": "1",
    "qtype_name": "A",
    "rcode": "0",
    "rcode_name": "NOERROR",
    "answers": "edge.cdn.example,203.0.113.9",
    "rejected": "F",
}
SSL_ROW = _CONNECTION | {"server_name": "Cloud.Example.com", "established": "T"}
DHCP_ROW = {
    "ts": "1700000000.000000",
    "client_addr": "0.0.0.0",
    "mac": "02:00:00:00:00:05",
    "host_name": "Hall-Cam",
    "requested_addr": "192.168.1.20",
    "assigned_addr": "-",
    "msg_types": "DISCOVER,REQUEST",
}


def name_log(name, row, *changes):
    """A dns, ssl or dhcp log with `row` once for each dict of changes, or else just once."""
    return header(row, name) + "".join(line(row | change, row) for change in changes or [{}])
