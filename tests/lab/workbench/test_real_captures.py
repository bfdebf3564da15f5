from fogward_lab.workbench.engine import federate
from fogward_lab.workbench.experiment import Experiment

CAPTURES = {
    "mirai": "iot23/malware-44-1.conn.log.labeled.csv",
    "trojan": "iot23/malware-42-1.conn.log.labeled.gz",
    "remcos": "stratosphere/sme11-remcos.conn.log.labeled.gz",
}


def test_peers_attack_labels_do_not_flag_a_device_whose_traffic_has_changed(shared_data):
    """The trojan's host ends with benign flows unlike any that were labelled, at any node."""
    captures = {name: shared_data / path for name, path in CAPTURES.items()}
    experiment = Experiment(captures=captures, rounds=4, baselines=["alone"], curve_rows=0)
    (point,) = federate(experiment, workers=1).points
    assert point.federated.mean("recall") > 0.98
    for node in point.nodes:
        assert node.federated["accuracy"] > max(node.alone["accuracy"], 0.97)
