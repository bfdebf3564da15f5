"""A node with the shipped model, and devices that settle into habits in front of it."""

import numpy as np

from fogward_core.base.flows import SYN, FlowBatch
from fogward_core.base.verdicts import Labels
from fogward_core.detectors.registry import make_detector
from fogward_core.devices.profiles import Profiles
from fogward_core.devices.senders import SenderResolver
from fogward_core.devices.site import Site
from fogward_core.features.pipeline import FeaturePipeline
from fogward_core.features.scaling import DIMENSION
from fogward_core.models.priors import read_prior
from fogward_core.node import Node
from tests.flows import flows

CLOUD, NEW_CLOUD = "198.51.100.7", "203.0.113.80"
SENSOR = "10.1.0.1"
HOUR = 3600
UNANSWERED = {"src_packets": 1, "src_bytes": 60, "dst_packets": 0, "dst_bytes": 0, "handshake": 0}


def new_node(name="n"):
    return Node(name, make_detector("pooled", DIMENSION, prior=read_prior("starter")))


def new_pipeline(site=None):
    site = site or Site()
    return FeaturePipeline(SenderResolver(site), Profiles(site))


def calls(src, begin, end, gap, dst=CLOUD, **columns):
    return flows(int((end - begin) / gap), src, dst, begin, gap, **{"duration": 0.3} | columns)


def beacon(src, begin, end, dst=NEW_CLOUD):
    """Small calls every 3 s, which is what a bot does, and also some firmware."""
    return calls(src, begin, end, 3, dst, dst_port=8443, src_bytes=500, dst_bytes=450)


def sweep(src, begin, size=600, gap=0.1):
    targets = [f"10.1.{n // 250}.{n % 250 + 1}" for n in range(size)]
    return flows(size, src, targets, begin, gap, dst_port=23, tcp_flags=SYN, **UNANSWERED)


def in_order(*batches):
    merged = FlowBatch.concat(batches)
    return merged[np.argsort(merged.observed, kind="stable")]


def settled(node=None, device=SENSOR):
    node = node or new_node()
    node.judge(calls(device, 0, HOUR, 60))
    return node


def wary_of_beacons(name="n"):
    """A node at which another device's new beacon was labelled as an attack, the day before."""
    node, bot, day = new_node(name), "10.1.0.250", -24 * HOUR
    minutes = range(day + HOUR, day + HOUR + 600, 60)
    attack = [beacon(bot, at, at + 60, "192.0.2.99") for at in minutes]
    for batch in (usual := calls(bot, day, day + HOUR, 60), *attack):
        node.judge(batch)
        node.teach(Labels(batch.id, np.full(len(batch), batch is not usual)), 0)
    return node


def sanctioned(judgement):
    return {event.sanction.host for event in judgement.events if event.kind == "sanction"}
