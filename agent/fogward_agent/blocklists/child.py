"""The program that reads one list, so that neither its time nor its memory is the agent's.

It reads a request in JSON. It then writes the list's tensors, or nothing if the list has not
changed, or else the cause of its failure, with the status UNUSABLE.
"""

import json
import signal
import sys
from pathlib import Path

from fogward_core.errors import InputError

UNUSABLE = 3


def main() -> None:
    request = json.load(sys.stdin)
    signal.alarm(request["seconds"])  # which ends it even if the agent is gone
    from fogward_agent.blocklists.download import download
    from fogward_agent.blocklists.parsing import read_file
    from fogward_core.base.tensors import encode_tensors

    try:
        if request["is_url"]:
            found = download(request["place"], request["conditions"], request["known_entries"])
        else:
            found = read_file(Path(request["place"]))
    except InputError as error:
        print(error, end="")
        sys.exit(UNUSABLE)
    if found is not None:
        sys.stdout.buffer.write(encode_tensors(found.tensors(), {}))


if __name__ == "__main__":
    main()
