"""Feedback in JSON: which flows were attacks, and which were not."""

import numpy as np

from fogward_core.base.verdicts import Labels
from fogward_core.formats.messages.json_rows import ValueReader, read_boolean, read_id, read_rows

_READERS: dict[str, ValueReader] = {"id": read_id, "attack": read_boolean}


def labels_from_json(payload: bytes) -> Labels:
    """One bad row refuses the whole message, with an InputError that names the row and key."""
    rows = list(read_rows(payload, _READERS, required=("id", "attack")))
    return Labels(
        id=np.array([row["id"] for row in rows], np.uint64),
        attack=np.array([row["attack"] for row in rows], np.bool_),
    )
