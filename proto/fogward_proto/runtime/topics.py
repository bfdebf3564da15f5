"""The MQTT topics of a node."""

from fogward_proto.runtime.names import check_name

PREFIX = "fogward/v1/"
ANY_NODE = "+"
ONLINE, OFFLINE = b"online", b"offline"


class Topics:
    """The MQTT topics of one node. `Topics(ANY_NODE)` gives the filters that match every node."""

    def __init__(self, node: str) -> None:
        base = PREFIX + (node if node == ANY_NODE else check_name(node))
        self.node = node
        self.flows = f"{base}/flows"
        self.flows_json = f"{base}/flows/json"
        self.names = f"{base}/names"
        self.names_json = f"{base}/names/json"
        self.feedback = f"{base}/feedback"
        self.feedback_json = f"{base}/feedback/json"
        self.verdicts = f"{base}/verdicts"
        self.verdicts_json = f"{base}/verdicts/json"
        self.sanctions = f"{base}/sanctions"
        self.status = f"{base}/status"
        self.gateway = f"{base}/gateway"  # below these two lie the states for Home Assistant
        self.devices = f"{base}/devices"

    @property
    def inputs(self) -> tuple[str, ...]:
        """What the node reads."""
        return self.flows, self.flows_json, self.feedback, self.feedback_json, *self.name_inputs

    @property
    def name_inputs(self) -> tuple[str, ...]:
        """The inputs that a node can do without, as under a broker's rules that leave them out."""
        return self.names, self.names_json

    @property
    def outputs(self) -> tuple[str, ...]:
        """What the node writes."""
        return self.verdicts, self.verdicts_json, self.sanctions, self.status
