"""`fogward model`: giving a running agent a trained model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fogward_agent.control import Answer
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.text import print_table, say
from fogward_core.errors import InputError

PIECE_BYTES = 2**20
LOAD_TIMEOUT = 120.0
MIN_BYTES_PER_SECOND = 50_000  # of an upload, for its timeout

_SOURCES = {
    "command": "sent by an operator",
    "setting": "from the setting `model`",
    "shipped": "as shipped, trained on simulated traffic alone",
}


@operator_command
def model(
    targets: Targets,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="A model file from `fogward train`.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last change.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Run what the settings say.")] = False,
) -> None:
    """Give a running agent a trained model, with no restart. Alone, show what it runs.

    It lasts across restarts. Sanctions, habits and stored labels stay. See docs/teaching.md.

    Example: fogward model transformer.safetensors

    Example: fogward model transformer.safetensors --fleet --keys keys/operator
    """
    if (file is not None) + undo + reset > 1:
        raise InputError("give a file, --undo or --reset, and only one of them")
    call = partial(targets.call, view=_show_model, fleet_view=_show_fleet)
    if file is None:
        method = "UndoModel" if undo else "ResetModel" if reset else "Model"
        call(method, timeout_seconds=LOAD_TIMEOUT if undo or reset else None)
        return

    from fogward_core.models.model_file import model_content
    from fogward_proto.v1.control_pb2 import ModelPiece

    content = model_content(file)  # the node judges it, as it may be of another release
    starts = range(0, max(len(content), 1), PIECE_BYTES)
    pieces = [ModelPiece(content=content[start : start + PIECE_BYTES]) for start in starts]
    timeout = LOAD_TIMEOUT + len(content) // MIN_BYTES_PER_SECOND
    call("DeployModel", request=pieces, timeout_seconds=timeout)


def _show_model(answer: Answer) -> None:
    say(f"Detector   {answer['detector']}")
    if answer["model"]:
        say(f"Model      {answer['model']}, {_SOURCES[answer['source']]}")
        say(f"Classes    {', '.join(answer['classes'])}")
    else:
        say("Model      no file: the detector started from its settings")
    if speed := answer["flows_per_second"]:
        say(f"Speed      about {speed:,} flows a second on one of this node's cores")
    if answer["learner"] != answer["detector"]:
        say(f"Learning   {_learning(answer['learner'])}")
    if undo := answer["undo"]:
        earlier = "what the settings say" if undo == "settings" else f"model {undo}"
        say(f"Undo       `fogward model --undo` returns to {earlier}")
    if problem := answer["problem"]:
        say(f"Problem    {problem}")
    if notes := answer["notes"]:
        print()
        print_table(("Note", "Value"), [(each["name"], each["text"]) for each in notes])


def _show_fleet(answers: Sequence[Answer]) -> None:
    keys = "node", "detector", "model", "source", "learner", "undo", "problem"
    heads = "Node", "Detector", "Model", "From", "Learner", "Undo to", "Problem"
    print_table(heads, [[each[key] or "" for key in keys] for each in answers])


def _learning(learner: str | None) -> str:
    return f"none by the model; {learner} learns on behind it" if learner else "none"
