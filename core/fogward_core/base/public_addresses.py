"""The addresses that are no single host's on the internet, which nothing may list for all sites."""

# Private, loopback, link-local, multicast and reserved. In IPv6 that is all but 2000::/3.
NEVER_PUBLIC = (
    "0.0.0.0/8", "10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
    "224.0.0.0/3", "::/3", "4000::/2", "8000::/1",
)  # fmt: skip
CARRIER_RANGES = "100.64.0.0/10", "192.0.0.0/24"  # which an uplink or a VPN may be using
