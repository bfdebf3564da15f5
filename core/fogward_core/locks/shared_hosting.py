"""Tells a domain whose names belong to many customers from one that is a single maker's."""

from fogward_core.base.domains import has_suffixes_within, registrable_domain

# Clouds, content networks and dynamic DNS that the public suffix list may have no rule for.
_HOSTS = """
    163yun akadns akamai akamaiedge akamaihd akamaized alibabacloud alicdn aliyun aliyuncs amazonaws
    amazontrust azure azure-api azure-devices azure-devices-provisioning azureedge azurefd b-cdn
    backblazeb2 baidubce bcebos cdn77 changeip cloudamqp cloudapp cloudflare cloudflarestorage
    cloudfront cloudmqtt ddns digitaloceanspaces dnsexit duckdns dyndns dynu edgecastcdn edgekey
    edgesuite emqx emqxsl fastly github githubusercontent googleapis googleusercontent hivemq hopto
    huaweicloud ibmcloud kunlunca linodeusercontent llnwd mooo myhuaweicloud myqcloud ngrok no-ip
    oraclecloud oray ovh qcloud qiniucdn tencentcloudapi tencentcs tencentdevices trafficmanager
    vicp volces vultrusercontent wasabisys windows wordpress your-server 3322
"""
SHARED_HOSTS = frozenset(_HOSTS.split())  # under any ending


def is_shared(domain: str) -> bool:
    """Whether strangers can get names under this registrable domain.

    >>> list(map(is_shared, ("amazonaws.com", "aliyuncs.com", "co.uk", "tplinkcloud.com")))
    [True, True, True, False]
    """
    if not SHARED_HOSTS.isdisjoint(domain.split(".")):  # also iot.us-east-1.amazonaws.com
        return True
    return registrable_domain(f"a.{domain}") != domain or has_suffixes_within(domain)
