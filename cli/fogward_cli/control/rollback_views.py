"""Checkpoints, and what came of a rollback, for people."""

from fogward_agent.control.client import Answer
from fogward_cli.control.views import HOW_TO_SHARE
from fogward_cli.output.text import ago, print_table, say, span

_KEPT_BY_PEERS = "svm", "ddql", "fhats"  # whose models grow from each other's


def checkpoints(answer: Answer) -> None:
    rows = [
        (each["id"], span(each["age"]) if each["id"] else "-", each["labels_since"], _note(each))
        for each in answer["checkpoints"]
    ]
    print_table(("ID", "Age", "Labels since", "Note"), rows)


def rolled_back(answer: Answer, alone: bool) -> None:
    checkpoint = answer["checkpoint"]
    when = ago(checkpoint["age"]) if checkpoint["id"] else "before any label"
    say(f"The model is back at checkpoint {checkpoint['id']}, from {when}.")
    if count := checkpoint["labels_since"]:
        say(f"This takes back {_labels(count)}.")
    if count := checkpoint["labels_withdrawn"]:
        say(f"This brings back {_labels(count)}.")
    if answer["undo"] == checkpoint["id"]:
        say("The node had learned no label since.")
    else:
        say(f"To undo it: `fogward rollback --to {answer['undo']}`, at this node.")
    if answer["learner"] != answer["detector"]:
        say(
            f"The verdicts come from {answer['detector']}, which learns no label, so they stay as "
            "they are. `fogward model --undo` takes a model back."
        )
    if alone and checkpoint["labels_since"] and answer["learner"] in _KEPT_BY_PEERS:
        say(
            f"With {answer['learner']}, peers keep what this node taught them, and will teach "
            "it back. Roll back with --fleet too, and an aggregator first if there is one."
        )
    if answer["corrections"] == "unshared":
        say(
            "Peers keep the corrections that were last signed, if any, and this node's now "
            f"differ. {HOW_TO_SHARE}"
        )


def _note(checkpoint: Answer) -> str:
    if not checkpoint["id"]:
        return "before any label"
    notes = ["before a rollback"] if checkpoint["before_rollback"] else []
    if count := checkpoint["labels_withdrawn"]:
        notes.append(f"would bring back {_labels(count)}")
    return "; ".join(notes)


def _labels(count: int) -> str:
    return "1 label" if count == 1 else f"{count:,} labels"
