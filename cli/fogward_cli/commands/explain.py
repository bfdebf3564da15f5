"""`fogward explain`: what a node holds against a host."""

from functools import partial

from fogward_agent.control import Answer
from fogward_agent.control.influences import influence_source
from fogward_cli.commands.mode import OBSERVING
from fogward_cli.control.options import Host
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.findings import level_in_words, local_time, print_exceptions, print_excuses
from fogward_cli.output.locks import lock_in_words
from fogward_cli.output.text import print_table, say
from fogward_core.base.text import duration, with_name

_UNDER = {"block": "blocked", "rate_limit": "rate-limited"}


@operator_command
def explain(targets: Targets, host: Host) -> None:
    """Say what the agent holds against a host, and why.

    Example: fogward explain 192.168.1.66
    """
    from fogward_proto.v1 import control_pb2 as wire

    targets.call("Explain", partial(_show_explanation, targets), wire.HostRequest(host=host))


def _show_explanation(targets: Targets, answer: Answer) -> None:
    _show_sanction(answer)
    sanction, findings = answer["sanction"], answer["findings"]
    said = sanction and (sanction["kind"], sanction["reason"])
    if rows := [_finding(each) for each in findings if (each["kind"], each["reason"]) != said]:
        print()
        print_table(("Since", "Level", "Kind", "Finding"), rows)
    accused = [each for each in findings if each["level"] == "alert"]
    if sanction and all(each["kind"] != sanction["kind"] for each in accused):
        accused.insert(0, sanction)
    print_excuses(accused, targets.same_agent)
    if exceptions := answer["exceptions"]:
        print()
        say("It has these exceptions:")
        print_exceptions(exceptions)
    print()
    _show_verdicts(answer)


def _finding(finding: Answer) -> tuple[str, ...]:
    return local_time(finding["at"]), level_in_words(finding), finding["kind"], finding["reason"]


def _show_verdicts(answer: Answer) -> None:
    if not answer["flows"]:
        say("The node remembers no flow that it opened.")
        return
    say(f"Of its last {answer['flows']:,} flows, {answer['flagged']:,} looked hostile.")
    if answer["evidence"] and not answer["exemption"]:
        alert = f"{answer['alert_evidence']:,g} raises an alert, " if answer["local"] else ""
        say(
            f"Those like labelled attacks are evidence of {answer['evidence']:,.0f}; {alert}"
            f"{answer['rate_limit_evidence']:,g} earns a rate limit "
            f"and {answer['block_evidence']:,g} a block."
        )
    print()
    print_table(
        ("Counted", f"As of its last {'hostile ' if answer['flagged'] else ''}flow"),
        [(_percent(each["share"]), each["sentence"]) for each in answer["behaviour"]],
    )
    if influences := answer["influences"]:
        print()
        print_table(
            ("Weight", "Called such flows", "Where the model's view of it comes from"),
            [
                (
                    _percent(each["share"]),
                    "attacks" if each["attack"] else "benign",
                    influence_source(each),
                )
                for each in influences
            ],
        )


def _show_sanction(answer: Answer) -> None:
    mac = f" with the MAC {answer['mac']}" if answer["mac"] not in (None, answer["host"]) else ""
    host = with_name(answer["host"], answer["name"])
    say(f"{host} is {'a local device' if answer['local'] else 'an outside host'}{mac}.")
    for each in answer["blocked"]:
        why = f": {each['reason']}" if each["reason"] else "."
        left = duration(each["seconds_left"])
        say(f"It is in {each['destination']}, which is blocked for another {left}{why}")
    if sanction := answer["sanction"]:
        left = duration(sanction["seconds_left"])
        say(f"For another {left} it is {sanction['effect'] or _UNDER[sanction['action']]}.")
        kind = f" ({sanction['kind']})" if sanction["kind"] else ""
        say(f"The reason{kind}: {sanction['reason']}.")
        dropped = f"Packets dropped so far: {sanction['packets_dropped']:,}."
        say(OBSERVING if answer["mode"] == "observe" else dropped)
    elif answer["exemption"]:
        say(f"It is never sanctioned, because {answer['exemption']}.")
    else:
        say("It is under no sanction.")
    if lock := answer["lock"]:
        say(lock_in_words(lock, answer["mode"]))
    if answer["offences"]:
        say(f"Earlier sanctions, which lengthen the next: {answer['offences']}.")


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:4.0%}"
