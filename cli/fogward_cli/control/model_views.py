"""The model that a node runs, for people."""

from collections.abc import Sequence

from fogward_agent.control.client import Answer
from fogward_cli.output.text import print_table, say

_SOURCES = {
    "command": "sent by an operator",
    "setting": "from the setting `model`",
    "shipped": "as shipped, trained on simulated traffic alone",
}


def model(answer: Answer) -> None:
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


def fleet_models(answers: Sequence[Answer]) -> None:
    keys = "node", "detector", "model", "source", "learner", "undo", "problem"
    heads = "Node", "Detector", "Model", "From", "Learner", "Undo to", "Problem"
    print_table(heads, [[each[key] or "" for key in keys] for each in answers])


def _learning(learner: str | None) -> str:
    return f"none by the model; {learner} learns on behind it" if learner else "none"
