"""Says in words where the model's view of a flow comes from, for the command and the console."""

from fogward_agent.control import Answer

_TEACHERS = {
    "operator": "An operator's corrections at this node",
    "feedback": "Feedback sent to this node",
    "decoy": "This node's decoy ports",
    "suricata": "Suricata's alerts at this node",
    "quiet": "A quiet period at this node",
}
_SOURCES = {
    "prior": "The {} prior",
    "model": "The model file {}",
    "peer": "The peer {}",
    "corrections": "An operator's corrections at {}",
}


def influence_source(influence: Answer) -> str:
    name: str = influence["source"]
    if influence["kind"] == "teacher":
        return _TEACHERS.get(name, name)
    return _SOURCES.get(influence["kind"], "{}").format(name)
