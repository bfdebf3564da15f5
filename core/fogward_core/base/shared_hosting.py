"""Tells a domain that many strangers use from one that is a single maker's, or an attacker's."""

from fogward_core.base.domains import has_suffixes_within, registrable_domain

# Clouds, content networks and dynamic DNS that the public suffix list may have no rule for.
_HOSTS = """
    163yun 3322 akadns akamai akamaiedge akamaihd akamaized alibabacloud alicdn aliyun aliyuncs
    amazonaws amazontrust azure azure-api azure-devices azure-devices-provisioning azureedge azurefd
    b-cdn backblazeb2 baidubce bcebos cdn77 changeip cloudamqp cloudapp cloudflare cloudflarestorage
    cloudfront cloudmqtt ddns digitaloceanspaces dnsexit dropboxusercontent duckdns dyndns dynu
    edgecastcdn edgekey edgesuite emqx emqxsl fastly firebaseio github githubusercontent googleapis
    googleusercontent hivemq hopto huaweicloud ibmcloud jsdelivr kunlunca linodeusercontent llnwd
    mooo myhuaweicloud myqcloud ngrok no-ip oraclecloud oray ovh qcloud qiniucdn sharepoint
    tencentcloudapi tencentcs tencentdevices trafficmanager vicp volces vultrusercontent wasabisys
    windows wordpress your-server
"""
SHARED_HOSTS = frozenset(_HOSTS.split())  # under any ending

# Services on which anybody can host a controller, under the very names that all their users call.
_PROVIDERS = """
    1drv.com akadns.net akamai.net akamaiedge.net akamaihd.net aliyuncs.com amazon.com amazonaws.com
    apple.com azure-devices.net azure.com baidu.com bitbucket.org box.com cloudflare-dns.com
    cloudflare.com cloudflare.net discord.com discord.gg discordapp.com dns.google docker.com
    docker.io dropbox.com dropboxapi.com dropboxusercontent.com emqx.io facebook.com fastly.net
    firebaseio.com github.com githubusercontent.com gitlab.com gmail.com google.com googleapis.com
    googleusercontent.com gstatic.com hivemq.cloud hivemq.com icloud.com jsdelivr.net live.com
    mega.nz microsoft.com mosquitto.org myqcloud.com ntp.org office.com office365.com outlook.com
    pastebin.com qq.com reddit.com sharepoint.com slack.com steamcommunity.com t.me telegram.org
    twitter.com whatsapp.net windows.net x.com yandex.net youtube.com
"""
_BELOW_PROVIDERS = tuple(f".{each}" for each in _PROVIDERS.split())


def is_shared(domain: str) -> bool:
    """Whether strangers can get names under this registrable domain.

    >>> list(map(is_shared, ("amazonaws.com", "aliyuncs.com", "co.uk", "tplinkcloud.com")))
    [True, True, True, False]
    """
    if not SHARED_HOSTS.isdisjoint(domain.split(".")):  # also iot.us-east-1.amazonaws.com
        return True
    return registrable_domain(f"a.{domain}") != domain or has_suffixes_within(domain)


def serves_many(name: str) -> bool:
    """Whether stopping this name, or its registrable domain, could stop a provider's other users.

    >>> list(map(serves_many, ("storage.googleapis.com", "a.mooo.com", "a.duckdns.org", "a.net")))
    [True, True, False, False]
    """
    domain = registrable_domain(name)
    is_host = domain.partition(".")[0] in SHARED_HOSTS or has_suffixes_within(domain)
    return is_host or f".{name}".endswith(_BELOW_PROVIDERS)
