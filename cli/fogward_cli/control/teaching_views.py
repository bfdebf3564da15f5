"""What came of an operator's teaching, for people."""

from fogward_agent.control.client import Answer
from fogward_cli.control.views import HOW_TO_SHARE, released
from fogward_cli.output.text import say


def labelled(answer: Answer, verdict: str) -> None:
    learned = answer["learned"]
    say(f"Learned {_flows(learned)} as {verdict}." if learned else "Nothing was learned.")
    if count := answer["replaced"]:
        say(f"This replaces an earlier label of {_flows(count)}.")
    if count := answer["repeated"]:
        say(f"An operator had already said so of {_flows(count)}.")
    if count := answer["hampered"]:
        say(f"Left out {_flows(count)} seen only under a sanction, which distorts traffic.")
    if deep := answer["deep_model"]:
        say(
            f"The verdicts come from {deep}, which learns no label. Labels are kept for the "
            "detectors that do, and still shape a device's habit. `fogward allow` exempts a host."
        )
    if answer["corrections"]:
        shared(answer)


def false_positive(answer: Answer) -> None:
    released(answer)
    if not answer["events"]:
        say("It was under no sanction. Any evidence against it is forgotten.")
    if answer["learned"] or answer["repeated"] or answer["hampered"]:
        labelled(answer, "benign")
    else:
        say(
            "Nothing was learned: the node remembers no flagged flow of it, as after a restart. "
            "The same behaviour can be sanctioned again."
        )


def shared(answer: Answer) -> None:
    if answer["corrections"] == "shared":
        say("This node's corrections are signed, and gossip carries them to its peers.")
    elif answer["corrections"]:
        say(f"The corrections hold on this node, and are not shared. {HOW_TO_SHARE}")
    else:
        say("Nothing to share: that takes corrections, a node with keys, and the detector pooled.")


def _flows(count: int) -> str:
    return "1 flow" if count == 1 else f"{count:,} flows"
