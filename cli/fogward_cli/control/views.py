"""What an agent holds, and what came of an order, for people."""

from fogward_agent.control.client import Answer
from fogward_cli.output.text import ago, print_table, say, span

OBSERVING = "The mode is observe, so nothing is dropped. `fogward mode enforce` changes that."
HOW_TO_SHARE = "To share them: `fogward label --share --keys DIR`, with an operator's folder."


def sanctions(answer: Answer) -> None:
    rows = [
        (*_target(each), span(each["seconds_left"]), each["packets_dropped"], each["reason"])
        for each in answer["sanctions"]
    ]
    print_table(("Host", "MAC", "Action", "Left", "Dropped", "Reason"), rows)
    if not rows:
        say("No host is under a sanction.")
    elif answer["mode"] == "observe":
        say(OBSERVING)
    if problem := answer["firewall_problem"]:
        say(f"The firewall has a problem: {problem}")


def _target(sanction: Answer) -> tuple[str, str, str]:
    return sanction["host"], sanction["mac"] or "", sanction["action"].replace("_", " ")


def allowlist(answer: Answer) -> None:
    rows = [
        (
            each["network"],
            span(left) if (left := each["seconds_left"]) else "for good",
            each["note"],
        )
        for each in answer["allowed"]
    ]
    print_table(("Network", "Left", "Note"), rows)
    if not rows:
        say("The allowlist is empty. `fogward doctor` lists what is protected without it.")


def peers(answer: Answer) -> None:
    rows = [
        (
            each["name"],
            each["address"] or "unknown",
            "revoked" if each["revoked"] else each["state"] or "unknown",
            ago(each["heard_age"]),
            "none" if each["summary_age"] is None else f"{span(each['summary_age'])} old",
            "" if each["trust"] is None else f"{each['trust']:.0%}",
            "; ".join(filter(None, (each["refusal"] or each["problem"], each["trust_reason"]))),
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
            say(f"Its aggregator is {each['name']}@{each['address']}. {_taught(each)}")


def _taught(aggregator: Answer) -> str:
    if aggregator["trust"] is None:
        return "This node holds no trained model from it. If the link fails, the agent logs why."
    return f"Its model is trusted {aggregator['trust']:.0%}: {aggregator['trust_reason']}."


def mode(answer: Answer) -> None:
    effect = (
        "are applied" if answer["mode"] == "enforce" else "are reported, and nothing is dropped"
    )
    say(f"The mode is {answer['mode']}: sanctions {effect}.")


def blocked(answer: Answer) -> None:
    rows = [(*_target(each), span(each["seconds"]), each["reason"]) for each in answer["events"]]
    print_table(("Host", "MAC", "Action", "For", "Reason"), rows)
    if mac := answer["shared_mac"]:
        say(f"Other addresses use its MAC, and go on. `fogward block {mac}` stops them all.")
    if answer["mode"] == "observe":
        say(OBSERVING)


def released(answer: Answer) -> None:
    rows = [(*_target(each), each["reason"]) for each in answer["events"]]
    print_table(("Host", "MAC", "Lifted", "Reason"), rows)


def allowed(answer: Answer, sentence: str) -> None:
    say(sentence)
    released(answer)


def diagnosis(found: Answer) -> None:
    marks = {"ok": "ok", "warning": "warning", "failed": "FAILED"}
    checks = [(each["check"], marks[each["result"]], each["detail"]) for each in found["checks"]]
    print_table(("Check", "Result", "Detail"), checks)
    print()
    say(f"Local networks: {', '.join(found['local'])}")
    print()
    print_table(
        ("Never blocked", "Why"), [(e["network"], e["reason"]) for e in found["never_blocked"]]
    )
    print()
    services: dict[str, list[str]] = {}
    for each in found["lifelines"]:
        service = f"{each['purpose']} {each['port']}/{each['protocol']}"
        services.setdefault(each["address"], []).append(service)
    rows = [(address, ", ".join(each)) for address, each in services.items()]
    print_table(("Lifeline", "What a sanctioned device may reach there"), rows)
