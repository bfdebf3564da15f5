from fogward_core.locks.mud import read_mud
from tests.findings import CLOUD, DEVICE, NEIGHBOUR, STRANGER, lookup, requests, show, untaught
from tests.flows import T0
from tests.mud_files import LOCAL, entry, mud_file, port

FILE = mud_file(
    entry(tcp=23, action="drop"),
    entry("api.maker.com", tcp=port(1023, "lte")),
    entry("192.0.2.0/24", udp=5684),
    entry(tcp=1883, **LOCAL),
    entry(tcp=port(80, end="source"), **LOCAL),
    entry(tcp=8080, **{"ietf-mud:mud": {"my-controller": [None]}}),
)
PASSED = [(CLOUD, 6, 443), ("192.0.2.9", 17, 5684), (NEIGHBOUR, 6, 1883)]
REFUSED = [
    *[(CLOUD, 6, 23), (CLOUD, 6, 1883), (CLOUD, 17, 443), (CLOUD, 1, 0), (STRANGER, 6, 443)],
    *[("192.0.2.9", 6, 5684), (NEIGHBOUR, 6, 80), (NEIGHBOUR, 6, 8080)],
]


def test_a_lock_passes_and_refuses_connections_as_its_file_says():
    node = untaught()
    lock = node.locks.lock(DEVICE, T0, mud=read_mud(FILE)[0])
    show(node, lookup("api.maker.com", CLOUD), lookup("below.api.maker.com", STRANGER))
    passed = []
    for at, (peer, protocol, number) in enumerate(PASSED + REFUSED, 100):
        before = lock.passed
        show(node, requests(1, peer, at, protocol=protocol, dst_port=number))
        passed += [(peer, protocol, number)] * (lock.passed - before)
    assert passed == PASSED
    assert lock.refused == len(REFUSED)
