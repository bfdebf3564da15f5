"""The fleet: each gateway, how far it trusts its peers, and what they have taught it."""

from starlette.responses import Response

from fogward_agent.control import Answer
from fogward_console.pages.context import PageContext
from fogward_console.pages.health import problems_of, sees_traffic

MIN_GOOD_TRUST, MIN_FAIR_TRUST = 0.75, 0.25


async def fleet(page: PageContext) -> Response:
    known = {each["node"]: each for each in await page.query_each("Peers")}
    nodes = [_node(each.status, known.get(each.name)) for each in page.gateways]
    names = {peer["name"] for each in nodes for peer in each["peers"]}
    return page.render(
        "fleet.html",
        nodes=nodes,
        names=sorted(names, key=lambda name: (len(name), name)),
        trust_tone=_trust_tone,
    )


def _node(status: Answer, known: Answer | None) -> Answer:
    peers = known["peers"] if known else []
    trusted = [each for each in peers if each["trust"] and not each["revoked"]]
    return status | {
        "peers": peers,
        "failing_seeds": known["failing_seeds"] if known else [],
        "trust": {each["name"]: each["trust"] for each in peers if each["trust"] is not None},
        "problems": problems_of(status),
        "sees_traffic": sees_traffic(status),
        "teachers": len(trusted),
        "attack_labels": round(sum(each["attack_labels"] or 0 for each in trusted)),
        "benign_labels": round(sum(each["benign_labels"] or 0 for each in trusted)),
    }


def _trust_tone(trust: float) -> str:
    return "good" if trust >= MIN_GOOD_TRUST else "warn" if trust >= MIN_FAIR_TRUST else "bad"
