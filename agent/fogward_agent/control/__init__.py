"""The control service, which carries out an operator's commands, and its client."""

from typing import Any

Answer = dict[str, Any]  # a reply's fields, as `--json` prints them
