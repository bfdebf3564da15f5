"""`fogward peers`: the nodes that an agent knows."""

from fogward_agent.control import Answer
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.text import ago, print_table, say
from fogward_core.base.text import duration


@operator_command
def peers(targets: Targets) -> None:
    """List the node's peers: whether each is alive, what it brought, and how far it is trusted.

    Example: fogward peers --json
    """
    targets.call("Peers", _show_peers)


def _show_peers(answer: Answer) -> None:
    rows = [
        (
            each["name"],
            each["address"] or "unknown",
            "revoked" if each["revoked"] else each["state"] or "unknown",
            ago(each["heard_age"]),
            "none" if each["summary_age"] is None else f"{duration(each['summary_age'])} old",
            "" if each["trust"] is None else f"{each['trust']:.0%}",
            _why(each),
        )
        for each in answer["peers"]
        if each["state"] != "aggregator"
    ]
    print_table(("Peer", "Address", "State", "Heard of", "Summary", "Trust", "Why"), rows)
    if not rows:
        say("This node knows no peers.")
    for each in answer["failing_seeds"]:
        say(f"No exchange with the seed {each['address']}: {each['problem']}")
    for each in answer["peers"]:
        if each["state"] == "aggregator":
            say(f"Its aggregator is {each['name']}@{each['address']}. {_trust_in(each)}")


def _why(peer: Answer) -> str:
    reasons = [peer["refusal"] or peer["problem"], peer["trust_reason"]]
    if peer["attack_labels"] is not None:
        reasons.append(
            f"its summary weighs as {peer['attack_labels']:,.0f} attack and "
            f"{peer['benign_labels']:,.0f} benign labels"
        )
    return "; ".join(filter(None, reasons))


def _trust_in(aggregator: Answer) -> str:
    if aggregator["trust"] is None:
        return "This node holds no trained model from it. `fogward status` or the log may say why."
    return f"Its model is trusted {aggregator['trust']:.0%}: {aggregator['trust_reason']}."
