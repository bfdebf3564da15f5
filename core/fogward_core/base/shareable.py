"""What may become an indicator at all. The node and the operator's signer both check it."""

import re
from ipaddress import ip_address, ip_network

from fogward_core.base.domains import is_public, registrable_domain
from fogward_core.base.kinds import Kind

# The kinds whose destination is the culprit. That of a scan or a flood is the victim.
BLAMES_DESTINATION = frozenset({
    Kind.BEACON, Kind.LONG_CONNECTION, Kind.UPLOAD, Kind.DNS_TUNNEL, Kind.NEW_DESTINATION,
    Kind.REFUSED, Kind.LISTED, Kind.LEARNED,
})  # fmt: skip

_NOT_PUBLIC = tuple(map(ip_network, (
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
    "192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/3", "::/3", "4000::/2", "8000::/1",
)))  # fmt: skip
_DOMAIN = re.compile(r"(?=.{,253}$)([a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{1,62}")
# Services on which anybody can host a controller, and which the public suffix list takes for one
# owner's. A finding knows only the registrable domain, so its indicator would stop all their users.
PROVIDERS = frozenset("""
    1drv.com akamai.net akamaiedge.net akamaihd.net aliyuncs.com amazon.com amazonaws.com apple.com
    azure-devices.net azure.com baidu.com bitbucket.org box.com cloudflare-dns.com cloudflare.com
    cloudflare.net discord.com discord.gg discordapp.com dns.google docker.com docker.io dropbox.com
    dropboxapi.com dropboxusercontent.com emqx.io facebook.com fastly.net firebaseio.com github.com
    gitlab.com gmail.com google.com googleusercontent.com gstatic.com hivemq.cloud hivemq.com
    icloud.com jsdelivr.net live.com mega.nz microsoft.com mosquitto.org myqcloud.com ntp.org
    office.com office365.com outlook.com pastebin.com qq.com reddit.com sharepoint.com slack.com
    steamcommunity.com t.me telegram.org twitter.com whatsapp.net windows.net x.com yandex.net
    youtube.com
""".split())  # fmt: skip  # noqa: SIM905


def is_well_formed(destination: str) -> bool:
    """Whether it is a public address or a domain, in its one spelling.

    >>> [is_well_formed(each) for each in ("203.0.113.9", "a.net", "10.0.0.1", "1.0.0.0/8", "net")]
    [True, True, False, False, False]
    """
    try:
        address = ip_address(destination)
    except ValueError:
        return _DOMAIN.fullmatch(destination) is not None
    is_spelled = destination == str(address) and "%" not in destination
    return is_spelled and not any(address in each for each in _NOT_PUBLIC)


def why_not_shareable(destination: str) -> str | None:
    """Why no site may share a destination, or None.

    >>> why_not_shareable("api.telegram.org"), why_not_shareable("c2.evil.net")
    ('it belongs to a provider that many others use', None)
    """
    if not is_well_formed(destination):
        return "it is not a public address or domain"
    if not _DOMAIN.fullmatch(destination):
        return None
    if not is_public(destination):
        return "it is not a public domain of one owner"
    if registrable_domain(destination) in PROVIDERS:
        return "it belongs to a provider that many others use"
    return None
