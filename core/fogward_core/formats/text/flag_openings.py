"""What the TCP flags and packet counts of both sides prove about how a flow opened."""

import numpy as np

from fogward_core.arrays import Array
from fogward_core.base.flows import ACK, RST, SYN, TCP, UNKNOWN
from fogward_core.formats.text.cells import Columns


def openings(columns: Columns, src_flags: Array, dst_flags: Array) -> Columns:
    """Flags are all that a side sent, or 0 where the log does not show them."""
    tcp = columns["protocol"] == TCP
    sent, answers = columns["src_packets"], columns["dst_packets"]
    asked, went_on, accepted = src_flags & SYN != 0, src_flags & ACK != 0, dst_flags & SYN != 0
    # Without a SYN, or with one side unseen, the opening happened out of sight.
    completed = np.where(tcp, asked & accepted & went_on, (sent > 0) & (answers > 0))
    failed = np.where(tcp, asked & ~went_on, (sent > 0) & (answers == 0))
    # A port-unreachable is not in these counts, so outside TCP silence may hide a refusal.
    refused = np.where(tcp & failed, (dst_flags & RST != 0) & ~accepted, UNKNOWN)
    return {
        "handshake": np.select([completed, failed], [1, 0], UNKNOWN),
        "refused": np.where(completed, 0, refused),
        "tcp_flags": np.where(tcp & (src_flags != 0), src_flags, UNKNOWN),
    }
