"""Rules that hold DNS answers in a queue, until the firewall knows the addresses in them.

An answer is held as it leaves the gateway, which is after `name_rules` has copied it to the agent.
It passes at once if nobody reads the queue, if the queue is full, or if the agent has not renewed
its lease. So a dead agent takes no DNS away, and a hung one only until the lease runs out.
"""

import sys

from fogward_agent.firewall import nft, rules
from fogward_agent.firewall.conntrack_labels import ALLOWED_BIT
from fogward_agent.netlink.messages import attribute
from fogward_core.errors import InputError

QUEUE = 47474
LEASE_SET = "holding"
LEASE_SECONDS, RENEWAL_SECONDS = 15, 5
RENEWAL = rules.refill({LEASE_SET: ["tcp", "udp"]})

_HOOK = "type filter hook postrouting priority 110; policy accept;"
_CHAIN = "hold"
_NATIVE = f"queue num {QUEUE} bypass"


def chains(everybody: bool) -> str:
    """Returns the chains, for the answers to locked devices or to everybody.

    They hold nothing before `add_queue_rule`.
    """
    whose = "" if everybody else f"ct label {ALLOWED_BIT} "
    answer = f"ct direction reply ct original proto-dst 53 {whose}meta l4proto @{LEASE_SET}"
    kinds = "meta l4proto udp", "tcp flags & psh == psh"
    lease = f"set {LEASE_SET} {{ type inet_proto; flags timeout; timeout {LEASE_SECONDS}s; }}"
    holds = (f"{kind} {answer} oif != lo goto {_CHAIN}" for kind in kinds)
    script = rules.in_table(lease, chain=_CHAIN, rules=())
    return script + rules.in_table(chain="held_answers", rules=[_HOOK, *holds])


def add_queue_rule() -> str | None:
    """Adds the rule that queues, in one transaction. Returns why the kernel has none, or None."""
    try:
        nft.apply(f"add rule {rules.TABLE} {_CHAIN} {_NATIVE}\n")
    except InputError:
        try:
            nft.add_rule(_CHAIN, "target", _iptables_target())
        except OSError as error:
            return f"the kernel has neither nft_queue nor xt_NFQUEUE ({error.strerror})"
    return None


def _iptables_target() -> bytes:
    """The same statement as iptables-nft writes it, for kernels without nft_queue."""
    name, revision, info = 1, 2, 3  # from nf_tables_compat.h
    queues, bypass = 1, 1
    settings = b"".join(each.to_bytes(2, sys.byteorder) for each in (QUEUE, queues, bypass, 0))
    return (
        attribute(name, b"NFQUEUE\0")
        + attribute(revision, (3).to_bytes(4))
        + attribute(info, settings)
    )
