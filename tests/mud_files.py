"""Builds MUD files in the forms that manufacturers' tools write."""

import json

LOCAL = {"ietf-mud:mud": {"local-networks": [None]}}


def entry(to=None, tcp=None, udp=None, action="accept", version=4, **more):
    """`to` is a name or a network. `tcp` and `udp` are a port, or all of that header's matches."""
    ip, matches = {}, dict(more)
    if to:
        ip[f"destination-ipv{version}-network" if "/" in to else "ietf-acldns:dst-dnsname"] = to
    for header, protocol, fields in (("tcp", 6, tcp), ("udp", 17, udp)):
        if fields is not None:
            ip["protocol"] = protocol
            matches[header] = fields if isinstance(fields, dict) else port(fields)
    if ip:
        matches[f"ipv{version}"] = ip | matches.get(f"ipv{version}", {})
    return {"matches": matches, "actions": {"forwarding": action}}


def port(number, operator="eq", end="destination"):
    return {f"{end}-port": {"operator": operator, "port": number}}


def mud_file(*ipv4, top="acls", **other_lists):
    """A file whose from-device policy has these entries, by the type of their list."""
    lists = {"ipv4": ipv4, **other_lists}
    acls = [
        {
            "name": f"from-{kind}",
            "type": f"{kind}-acl-type",
            "aces": {"ace": [{"name": f"e{at}"} | each for at, each in enumerate(entries)]},
        }
        for kind, entries in lists.items()
    ]
    mud = {
        "mud-version": 1,
        "mud-url": "https://bulb.example.com/bulb.json",
        "last-update": "2024-03-01T10:00:00+01:00",
        "is-supported": True,
        "from-device-policy": {
            "access-lists": {"access-list": [{"name": each["name"]} for each in acls]}
        },
    }
    document = {"ietf-mud:mud": mud, f"ietf-access-control-list:{top}": {"acl": acls}}
    return json.dumps(document, indent=1).encode()
