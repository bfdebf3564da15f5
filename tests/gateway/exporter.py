"""pmacctd as an exporter of NetFlow or sFlow in the test bed."""

import time

# With these a flow is exported about 2 s after its last packet, and a long one every 5 s or so.
TIMEOUTS = "tcp=1:tcp.rst=1:tcp.fin=1:udp=1:icmp=1:general=1:maxlife=5:expint=1"
PATIENCE_SECONDS = 30


def start_pmacctd(host, interface, collector, folder, version=10):
    """Exports what crosses `interface` to `collector` (host:port). Returns once it is capturing.

    `version` is NetFlow's, or "sflow" for a sample of every packet.
    """
    stem = folder / f"pmacctd-{interface}-{version}"
    settings, log = stem.with_suffix(".conf"), stem.with_suffix(".log")
    netflow = (
        "plugins: nfprobe\n"
        "aggregate: src_host, dst_host, src_port, dst_port, proto, tcpflags, src_mac\n"
        f"nfprobe_receiver: {collector}\n"
        f"nfprobe_version: {version}\n"
        f"nfprobe_timeouts: {TIMEOUTS}\n"
    )
    sflow = f"plugins: sfprobe\nsfprobe_receiver: {collector}\nsampling_rate: 1\n"
    settings.write_text(f"pcap_interface: {interface}\n{sflow if version == 'sflow' else netflow}")
    signs = "link type is", "Sampling at" if version == "sflow" else "Exporting flows to"
    with log.open("w") as output:
        process = host.start("pmacctd", "-f", settings, stdout=output, stderr=output)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not all(sign in log.read_text() for sign in signs):
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)
    return process
