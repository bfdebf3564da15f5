"""`fogward flows`: print the flows in log files as JSON Lines."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.output.skip_report import SkipReport
from fogward_core.errors import InputError

FILES_HELP = (
    "Zeek conn logs (TSV, JSON or CSV), Suricata EVE, Argus binetflow, CSV or JSON from nfdump "
    "or in Fogward's columns, NetFlow, IPFIX, sFlow, pcap or pcapng; plain, gzip or xz. The "
    "content tells the format. A folder of Zeek's logs counts as one file."
)


def flows(files: Annotated[list[Path], typer.Argument(metavar="FILE", help=FILES_HELP)]) -> None:
    """Print the flows in logs and captures as JSON Lines.

    A damaged line or record is named on standard error and skipped. A time without a zone is
    taken as UTC.

    Example: fogward flows conn.log.gz | jq 'select(.dst_port == 23)'
    """
    from fogward_core.formats.files import read_flows
    from fogward_core.formats.json_messages import flows_to_json_lines
    from fogward_core.formats.netflow.decoder import ExportDecoder

    skips, exports = SkipReport(), ExportDecoder()
    printed = 0
    try:
        for path in files:
            batches = read_flows(
                path, skips, exports=exports, progress=False, on_no_flows=skips.no_flows
            )
            for batch in batches:
                sys.stdout.write(flows_to_json_lines(batch))
                printed += len(batch)
        sys.stdout.flush()
    except OSError as error:
        # Python flushes once more on exit, and would complain about the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return
        raise InputError(f"cannot write the flows: {error.strerror}") from None
    skips.finish(printed)
