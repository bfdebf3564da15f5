"""Spam: mail to many servers."""

from fogward_core.arrays import Mask
from fogward_core.base.kinds import Kind
from fogward_core.behaviours.behaviour import MAX_PEERS, Behaviour, Finding, loud_level
from fogward_core.behaviours.reasons import describe_duration
from fogward_core.behaviours.recent_flows import MIN_SESSION_PACKETS, RecentFlows
from fogward_core.features.pipeline import FeatureBatch

# Mail servers in ten minutes. A device sends through one, which may have a few addresses.
ALERT_FROM, SANCTION_FROM, BEYOND_RATE = 8, 10, 30
BEYOND_SESSIONS = 100  # at ALERT_FROM servers or more


class Spam(Behaviour):
    """Finds a host that delivers mail itself, or tries to. A mail server needs an exception."""

    kind = Kind.SPAM

    def suspects(self, batch: FeatureBatch) -> Mask | None:
        if not batch.peaks["mail_port"]:
            return None
        suspect: Mask = (batch["mail_port"] > 0) & (batch["host_peers"] >= 0.6 * ALERT_FROM)
        return suspect & (batch["port_flows"] >= 0.6 * ALERT_FROM) & batch.local

    def examine(self, flows: RecentFlows) -> Finding | None:
        has_failed = (
            ~flows.answered & ~flows.has_worked & (~flows.running | (flows.start < flows.now - 1))
        )
        is_delivery = flows.answered & (flows["src_packets"] >= MIN_SESSION_PACKETS)
        flows = flows.where((flows["mail_port"] > 0) & (is_delivery | has_failed))
        # The addresses of one name are one server.
        servers = len({flows.name_of(each) or each for each in flows.addresses()})
        if servers < ALERT_FROM:
            return None
        level = loud_level(
            alert=True,
            agreed=servers >= SANCTION_FROM and flows.model_agrees,
            beyond_rate=servers >= BEYOND_RATE or len(flows) >= BEYOND_SESSIONS,
        )
        reason = (
            f"opened {len(flows):,} mail connections to {servers:,} servers "
            f"in {describe_duration(flows.seconds)}"
        )
        stops = tuple(flows.services())
        return Finding(self.kind, level, reason, flows.peers(MAX_PEERS), None, stops, flows)
