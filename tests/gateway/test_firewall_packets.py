"""Which packets a block stops and which it spares, on the real kernel."""

import pytest

from tests.gateway.firewall_rig import (
    EXEMPT,
    PIPES,
    PORT,
    TRAFFIC,
    Firewall,
    block,
    connection,
    dnat,
    exchange,
    limit,
    nft,
    reaches,
    serve,
    tally,
)
from tests.gateway.testbed import (
    DEVICE,
    DEVICE6,
    DEVICE_MAC,
    GATEWAY,
    GATEWAY6,
    LAN,
    NEIGHBOUR,
    NEIGHBOUR6,
    SERVER,
    SERVER6,
    STRANGER,
    STRANGER6,
    UPLINK,
)

BY_MAC = [block(DEVICE, DEVICE_MAC)]
BY_ADDRESS = [block(DEVICE), block(DEVICE6)]
either_way = pytest.mark.parametrize("blocks", [BY_MAC, BY_ADDRESS], ids=["mac", "address"])


def test_an_exempt_source_is_never_dropped_by_a_sanction_on_its_address(bed, tmp_path):
    serve(bed.gateway, GATEWAY, GATEWAY6, "127.0.0.1")
    overlapping = [*EXEMPT, NEIGHBOUR, "192.168.77.16/28", "192.168.77.16/29", NEIGHBOUR6]
    firewall = Firewall(bed, tmp_path, exempt=overlapping)
    firewall.impose(*map(block, (NEIGHBOUR, NEIGHBOUR6, GATEWAY, "127.0.0.1", DEVICE)))
    assert reaches(bed.neighbour, GATEWAY) and reaches(bed.neighbour, GATEWAY6)
    assert reaches(bed.gateway, GATEWAY) and reaches(bed.gateway, "127.0.0.1")
    assert not reaches(bed.device, GATEWAY), "a protected destination frees nobody"

    firewall.order(exempt=[*overlapping, LAN])
    assert reaches(bed.device, GATEWAY)
    firewall.order(exempt=EXEMPT)
    assert not reaches(bed.neighbour, GATEWAY)


@either_way
def test_packets_stop_on_local_routed_and_dnat_paths(bed, tmp_path, blocks):
    serve(bed.gateway, GATEWAY, GATEWAY6)
    serve(bed.server, SERVER, SERVER6)
    dnat(bed, f"tcp dport 8080 dnat ip to {SERVER}:{PORT}")
    paths = [(each, PORT) for each in (GATEWAY, GATEWAY6, SERVER, SERVER6)] + [(GATEWAY, 8080)]
    firewall = Firewall(bed, tmp_path)
    assert all(reaches(bed.device, *path) for path in paths)

    firewall.impose(*blocks)
    assert not any(reaches(bed.device, *path) for path in paths)
    assert all(reaches(bed.neighbour, *path) for path in paths)

    firewall.order(release=[mac or host for host, mac, *_ in blocks])
    assert all(reaches(bed.device, *path) for path in paths)


@either_way
def test_open_connections_stop_under_another_tables_accept_established(bed, tmp_path, blocks):
    for hook in ("prerouting", "forward"):
        chain = f"type filter hook {hook} priority -150; ct state established,related accept;"
        nft(bed.gateway, f"table inet other {{ chain {hook} {{ {chain} }}; }}")
    serve(bed.server, SERVER, SERVER6)
    firewall = Firewall(bed, tmp_path)
    flows = [connection(bed.device, *to) for to in ((SERVER,), (SERVER6,), (SERVER, "udp"))]
    firewall.impose(*blocks)
    assert not any(carries_data() for carries_data in flows)


@pytest.mark.programs("hping3")
def test_untracked_and_invalid_packets_stop_too(bed, tmp_path):
    raw = "type filter hook prerouting priority raw; udp dport 9 notrack;"
    nft(bed.gateway, f"table inet other {{ chain raw {{ {raw} }}; }}")
    ours = f"ip daddr {SERVER} ct state"  # IPv6 discovery across the bridge is untracked too
    passed = [tally(bed.gateway, f"{ours} {s}", "forward") for s in ("untracked", "invalid")]

    def send_both():
        bed.device.run(*TRAFFIC, "send", SERVER, 9, 1)
        bed.device.run(*f"hping3 -n -q -c 1 -S -F -p 9 {SERVER}".split(), check=False)
        return [count() for count in passed]

    firewall = Firewall(bed, tmp_path)
    assert all(send_both())
    firewall.impose(*BY_MAC)
    assert send_both() == [0, 0]


def test_a_blocked_host_answers_those_who_call_it(bed, tmp_path):
    serve(bed.device, DEVICE, DEVICE6)
    serve(bed.neighbour, NEIGHBOUR)
    serve(bed.server, STRANGER)
    dnat(bed, f"ip daddr {UPLINK} tcp dport 8080 dnat ip to {NEIGHBOUR}:{PORT}")
    Firewall(bed, tmp_path).impose(*BY_MAC, block(STRANGER, local=False))
    assert reaches(bed.gateway, DEVICE) and reaches(bed.gateway, DEVICE6)
    assert reaches(bed.server, DEVICE, source=SERVER)
    assert reaches(bed.neighbour, STRANGER), "its address may have been forged"
    assert not reaches(bed.server, UPLINK, 8080, source=STRANGER)
    assert reaches(bed.server, UPLINK, 8080, source=SERVER)


def test_a_stream_that_a_blocked_outside_host_asked_for_stops(bed, tmp_path):
    firewall = Firewall(bed, tmp_path)
    frames = tally(bed.server, f"udp sport {PORT}")
    camera = bed.device.start(*TRAFFIC, "stream_to_caller", DEVICE, PORT, **PIPES)
    camera.stdout.readline()
    reaches(bed.server, DEVICE, protocol="udp", source=STRANGER)
    assert (exchange(camera), frames()) == ("sent", 1)
    firewall.impose(block(STRANGER, local=False))
    assert (exchange(camera), frames()) == ("sent", 0)


def test_an_outside_ipv6_host_cannot_escape_within_its_64_and_ours_is_never_one_host(bed, tmp_path):
    serve(bed.gateway, GATEWAY, GATEWAY6)
    bed.server.ip("address add 2001:db8:2:1::66 dev lo")
    hosts = "2001:db8:2::/64", "fd77::/64", f"::ffff:{STRANGER}"
    Firewall(bed, tmp_path).impose(*(block(host, local=False) for host in hosts))
    assert reaches(bed.server, GATEWAY6, source="2001:db8:2:1::66")
    assert not reaches(bed.server, GATEWAY6, source=STRANGER6)
    assert not reaches(bed.server, GATEWAY6, source=SERVER6)
    assert reaches(bed.device, GATEWAY6)
    assert not reaches(bed.server, GATEWAY, source=STRANGER)


def test_a_block_follows_the_mac_and_spares_the_next_holder_of_the_lease(bed, tmp_path):
    serve(bed.server, SERVER)
    Firewall(bed, tmp_path).impose(*BY_MAC)
    for host, address in ((bed.device, "192.168.77.99"), (bed.neighbour, DEVICE)):
        host.ip(
            "address flush dev eth0",
            f"address add {address}/24 dev eth0",
            f"route add default via {GATEWAY}",
        )
    assert reaches(bed.neighbour, SERVER)
    assert not reaches(bed.device, SERVER)


@either_way
def test_a_blocked_device_keeps_its_lifelines_and_an_outside_host_has_none(bed, tmp_path, blocks):
    serve(bed.gateway, GATEWAY, GATEWAY6, port=53)
    serve(bed.server, SERVER, SERVER6)
    dnat(
        bed,
        f"udp dport 53 dnat ip to {GATEWAY}",  # whichever resolver a device asks, ours answers
        f"tcp dport 1883 dnat ip to {SERVER}:{PORT}",  # as for a broker in a container
        f"tcp dport 1883 dnat ip6 to [{SERVER6}]:{PORT}",
    )
    services = ("udp", 53), ("tcp", 1883)
    lifelines = [(address, *each) for address in (GATEWAY, GATEWAY6) for each in services]
    Firewall(bed, tmp_path, lifelines=lifelines).impose(*blocks, block(STRANGER, local=False))
    for address, protocol, port in (*lifelines, (STRANGER, "udp", 53)):
        assert reaches(bed.device, address, port, protocol), (address, port)
    assert not reaches(bed.device, GATEWAY, 53, "tcp")
    assert not reaches(bed.device, SERVER)
    assert not reaches(bed.server, GATEWAY, 53, "udp", source=STRANGER)


def test_dhcp_and_neighbour_discovery_always_pass_but_not_to_the_internet(bed, tmp_path):
    requests = tally(bed.gateway, "udp dport { 67, 547 }")
    escaped = tally(bed.server, "udp dport { 67, 547 }")
    serve(bed.device, DEVICE6)
    Firewall(bed, tmp_path, exempt=[]).impose(*BY_MAC)
    assert reaches(bed.gateway, DEVICE6), "needs the device's neighbour advertisement"
    for address in (GATEWAY, "255.255.255.255", GATEWAY6, "ff02::1", SERVER, SERVER6):
        bed.device.run(*TRAFFIC, "send", address, 547 if ":" in address else 67, 1)
    assert (requests(), escaped()) == (4, 0)


def test_observing_drops_nothing_and_still_makes_the_kernel_track(bed, tmp_path):
    def tracked():
        return int(bed.gateway.run("sysctl", "-n", "net.netfilter.nf_conntrack_count").stdout)

    serve(bed.server, SERVER, SERVER6)
    sanctions = [*BY_MAC, limit(NEIGHBOUR, 0.99)]
    firewall = Firewall(bed, tmp_path, enforce=False, track=True, impose=sanctions)
    syns = tally(bed.server, "tcp dport > 10000")
    bed.neighbour.run(*TRAFFIC, "scan", SERVER, 50)
    bed.neighbour.run(*TRAFFIC, "send", SERVER, 9, 1)
    assert syns() == 50 and tracked() > 0
    assert reaches(bed.device, SERVER) and reaches(bed.device, SERVER6)
    assert "drop" not in nft(bed.gateway, "list table inet fogward")

    firewall.order(enforce=True)
    assert not reaches(bed.device, SERVER)
    firewall.order(enforce=False)
    assert reaches(bed.device, SERVER)
    assert firewall.order()["repairs"] == 0
