"""An Enforcer in a process of its own, for the gateway's namespace. It takes plans on stdin.

Each line is answered by one, once the kernel has the plan. The end of input is a clean stop.
"""

import asyncio
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

from fogward_agent.firewall.enforcer import Enforcer
from fogward_agent.firewall.plan import FirewallPlan
from fogward_agent.runtime.metrics import AgentMetrics
from fogward_agent.site.servers import Lifeline
from fogward_core.base.traffic_match import TrafficMatch
from fogward_core.base.verdicts import Action
from fogward_core.errors import InputError
from fogward_core.locks.permits import ActiveLock, Opening, Permit
from fogward_core.response.sanctions import ActiveSanction, Sanction, Scope

SAMPLES = {
    "repairs": ("fogward_firewall_repairs_total",),
    "errors": ("fogward_firewall_errors_total",),
    "in_step": ("fogward_firewall_in_step",),
    "blocked": ("fogward_packets_dropped_total", {"action": "block"}),
    "limited": ("fogward_packets_dropped_total", {"action": "rate_limit"}),
    "locked_out": ("fogward_packets_dropped_total", {"action": "lock"}),
}


class Orders:
    def __init__(self):
        self._fields = {"enforce": True, "track": False, "exempt": [], "local": [], "lifelines": []}
        self._sanctions = {}
        self._isolate = False
        self._fields |= {"names": False, "locks": [], "hold_all_answers": False}

    def take(self, order):
        self._fields |= {key: order[key] for key in self._fields.keys() & order}
        self._isolate = order.get("isolate", self._isolate)
        for name in order.get("release", ()):
            del self._sanctions[name]
        for host, mac, strength, seconds, local, terms in order.get("impose", ()):
            action = Action.BLOCK if strength == 1 else Action.RATE_LIMIT
            sanction = Sanction(host, action, strength, time.time(), seconds, "a test", mac)
            self._sanctions[mac or host] = sanction, time.monotonic() + seconds, local
            self._amend(mac or host, terms)
        for name, terms in order.get("amend", {}).items():
            self._amend(name, terms)

    def _amend(self, name, terms):
        sanction, *rest = self._sanctions[name]
        changes = {
            key: Scope(**value) if key == "scope" else tuple(TrafficMatch(*each) for each in value)
            for key, value in terms.items()
        }
        self._sanctions[name] = replace(sanction, **changes), *rest

    def plan(self):
        now = time.monotonic()
        standing = [
            ActiveSanction(s, ends - now, local, self._isolate and local and s.is_whole_block)
            for s, ends, local in self._sanctions.values()
        ]
        lifelines = [Lifeline(*each, "a test") for each in self._fields["lifelines"]]
        locks = [lock_of(*each) for each in self._fields["locks"]]
        changes = {"lifelines": lifelines, "locks": locks}
        return FirewallPlan(standing=standing, **self._fields | changes)


def lock_of(macs, addresses, openings, permits):
    opened = (Opening(to, protocol, ports and tuple(ports)) for to, protocol, ports in openings)
    return ActiveLock(macs, addresses, frozenset(opened), frozenset(map(Permit, permits)))


async def drive(state_dir):
    orders, metrics = Orders(), AgentMetrics("gateway", "pooled")
    enforcer = Enforcer(orders.plan, state_dir, metrics)

    async def answer(order):
        state = {"dropped": await enforcer.dropped()} if order.get("dropped") else {}
        state |= {key: metrics.registry.get_sample_value(*name) for key, name in SAMPLES.items()}
        print(json.dumps(state | {"problem": enforcer.problem}), flush=True)

    orders.take(order := json.loads(sys.stdin.readline()))
    async with enforcer.running():
        await answer(order)
        while line := await asyncio.to_thread(sys.stdin.readline):
            orders.take(order := json.loads(line))
            if order.keys() - {"dropped"}:
                await enforcer.settle()
            await answer(order)


if __name__ == "__main__":
    try:
        asyncio.run(drive(Path(sys.argv[1])))
    except InputError as error:
        print(json.dumps({"refused": str(error)}), flush=True)
