"""`fogward rollback`: taking back what an agent has learned."""

import re
from functools import partial
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.commands.label import HOW_TO_SHARE
from fogward_cli.control.options import parse_duration
from fogward_cli.control.targets import SigningTargets, operator_command
from fogward_cli.output.text import ago, print_table, say
from fogward_core.base.text import counted, duration
from fogward_core.errors import InputError

_KEPT_BY_PEERS = "svm", "ddql", "fhats"  # whose models grow from each other's


@operator_command
def rollback(
    targets: SigningTargets,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="AGE|ID",
            help="An age such as 6h, for the newest checkpoint at least that old; or an id.",
        ),
    ] = None,
) -> None:
    """Take back what the model has learned since a checkpoint. Alone, list the checkpoints.

    It can be undone. No sanction changes. Signed corrections leave the peers only with --keys.

    Example: fogward rollback --to 6h

    Example: fogward rollback --to 2d --fleet --keys keys/operator
    """
    from fogward_proto.v1 import control_pb2 as wire

    if to is None:
        targets.call("Checkpoints", _show_checkpoints)
        return
    if not re.fullmatch("[0-9]{1,9}", to):
        request = wire.RollbackRequest(age=parse_duration(to))
    elif targets.fleet and int(to):
        raise InputError(
            "each node numbers its own checkpoints: give --fleet an age such as 6h, "
            "or name one node with --node"
        )
    else:
        request = wire.RollbackRequest(id=int(to))
    view = partial(_show_rollback, alone=not targets.fleet)
    targets.call("Rollback", view, request, signs=True, with_detector=True)


def _show_checkpoints(answer: Answer) -> None:
    rows = [
        (
            each["id"],
            duration(each["age"]) if each["id"] else "-",
            each["labels_since"],
            _note(each),
        )
        for each in answer["checkpoints"]
    ]
    print_table(("ID", "Age", "Labels since", "Note"), rows)


def _show_rollback(answer: Answer, alone: bool) -> None:
    checkpoint = answer["checkpoint"]
    when = ago(checkpoint["age"]) if checkpoint["id"] else "before any label"
    say(f"The model is back at checkpoint {checkpoint['id']}, from {when}.")
    if count := checkpoint["labels_since"]:
        say(f"This takes back {counted(count, 'label')}.")
    if count := checkpoint["labels_withdrawn"]:
        say(f"This brings back {counted(count, 'label')}.")
    if answer["undo"] == checkpoint["id"]:
        say("The node had learned no label since.")
    else:
        say(f"To undo it: `fogward rollback --to {answer['undo']}`, at this node.")
    if answer["learner"] != answer["detector"]:
        say(
            f"The verdicts come from {answer['detector']}, which learns no label, so all that it "
            "flags stays flagged. `fogward model --undo` takes a model back."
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
        notes.append(f"would bring back {counted(count, 'label')}")
    return "; ".join(notes)
