"""Names in traffic: DNS look-ups, TLS server names, and host names by DHCP and mDNS."""
