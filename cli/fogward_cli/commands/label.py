"""`fogward label`: teaching an agent, and sharing what it was taught."""

from functools import partial
from typing import Annotated, Literal

import typer

from fogward_agent.control import Answer
from fogward_cli.control.options import HOST_HELP, parse_duration, parse_moment, require_utf8
from fogward_cli.control.targets import SigningTargets, operator_command
from fogward_cli.output.findings import print_exceptions, print_released
from fogward_cli.output.text import say
from fogward_core.base.text import counted, duration, with_name
from fogward_core.errors import InputError

HOW_TO_SHARE = "To share them: `fogward label --share --keys DIR`, with an operator's folder."


@operator_command
def label(
    targets: SigningTargets,
    host: Annotated[
        str | None,
        typer.Argument(metavar="HOST", callback=require_utf8, help=HOST_HELP),
    ] = None,
    verdict: Annotated[
        Literal["attack", "benign"] | None,
        typer.Argument(metavar="LABEL", help="attack or benign."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="An age such as 10m, or a date such as 2025-03-01T14:30. "
            "By default an hour before --until.",
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Likewise. By default now.")
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(metavar="CIDR|DEVICE", callback=require_utf8, help="Only flows to there."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="Only flows to this port.")
    ] = None,
    quiet: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Vouch for the local devices for so long; 7d at most. 0 ends it.",
        ),
    ] = None,
    share: Annotated[
        bool, typer.Option("--share", help="Sign the node's corrections for its peers.")
    ] = False,
) -> None:
    """Teach the model that a host's recent flows were an attack, or benign.

    The model learns it for every host, and with an operator's --keys the fleet does too. To excuse
    one device alone, use fogward expect.

    A label also excuses or confirms the host's findings that it covers.

    Example: fogward label 192.168.1.66 attack --since 10m --port 6667

    Example: fogward label --quiet 2h

    Example: fogward label --share --keys keys/operator
    """
    from fogward_proto.v1 import control_pb2 as wire

    selects = any(each is not None for each in (host, since, until, to, port))
    if selects + (quiet is not None) + share != 1 or (selects and not verdict):
        raise InputError("give one of HOST attack|benign, --quiet DURATION and --share")
    if quiet is not None:
        seconds = 0 if quiet == "0" else parse_duration(quiet)
        sentence = "There is no quiet period now."
        if seconds:
            sentence = (
                f"For {duration(seconds)}, what local devices do is learned as benign, "
                "apart from scans and floods."
            )
        order = wire.QuietRequest(seconds=seconds)
        targets.call("Quiet", lambda _: say(sentence), order, needs_firewall=True)
    elif share:
        if not (targets.keys or targets.node or targets.fleet):
            raise InputError("--share needs --keys, an operator's folder from `fogward init`")
        targets.call("Corrections", _show_sharing, signs=True)
    else:
        request = wire.LabelRequest(
            host=str(host),
            attack=verdict == "attack",
            since=None if since is None else wire.Moment(**parse_moment(since)),
            until=None if until is None else wire.Moment(**parse_moment(until)),
            to=to,
            port=port,
            fleet=targets.fleet,
        )
        targets.call("Label", partial(_show_labelled, str(verdict)), request, signs=True)


def _show_labelled(verdict: str, answer: Answer) -> None:
    show_learned(answer, verdict)
    show_confirmed(answer)
    show_indicators(answer)
    if exceptions := answer["exceptions"]:
        if verdict == "benign":
            say("These exceptions now excuse the findings that the label covers:")
        else:
            say("The host keeps these exceptions. `fogward expect --remove` ends one.")
        print_exceptions(exceptions)
    print_released(answer)


def show_confirmed(answer: Answer) -> None:
    for each in answer.get("confirmed", ()):
        say(f"Confirmed as an attack: {with_name(each['host'], each['name'])} {each['reason']}.")


def show_indicators(answer: Answer) -> None:
    proposed = answer.get("proposed", ())
    shareable = ", ".join(each["destination"] for each in proposed if not each["why_not"])
    if sharing := answer.get("sharing"):
        say(f"{sharing} The kind of finding goes with each, and nothing about the device does.")
    elif shareable and not answer["error"]:
        say(
            f"No indicator has left this node. To have the whole fleet drop calls to {shareable}, "
            "give this command again with --keys DIR, an operator's folder."
        )
    for each in proposed:
        if each["why_not"]:
            say(f"{each['destination']} is not shared: {each['why_not']}.")


def show_learned(answer: Answer, verdict: str) -> None:
    learned = answer["learned"]
    source = f", from {with_name(answer['host'], answer['name'])}" if answer["name"] else ""
    what = f"Learned {counted(learned, 'flow')} as {verdict}" if learned else "Nothing was learned"
    say(f"{what}{source}.")
    if count := answer["replaced"]:
        say(f"This replaces an earlier label of {counted(count, 'flow')}.")
    if count := answer["repeated"]:
        say(f"An operator had already said so of {counted(count, 'flow')}.")
    if count := answer["hampered"]:
        flows = counted(count, "flow")
        say(f"Left out {flows} seen only under a sanction, which distorts traffic.")
    if deep := answer["deep_model"]:
        say(
            f"The verdicts come from {deep}, which learns no label. A detector that learns beside "
            "it can flag more flows, and never fewer. `fogward expect` excuses a host."
        )
    if answer["corrections"]:
        _show_sharing(answer)


def _show_sharing(answer: Answer) -> None:
    if answer["corrections"] == "shared":
        say("This node's corrections are signed, and gossip carries them to its peers.")
    elif answer["corrections"]:
        say(f"The corrections hold on this node, and are not shared. {HOW_TO_SHARE}")
    else:
        say("Nothing to share: that takes corrections, a node with keys, and the detector pooled.")
