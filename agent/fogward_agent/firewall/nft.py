"""Runs the nft program. Every call blocks, and every failure is an InputError."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from fogward_agent.firewall import queries, rules
from fogward_core.errors import InputError

NFT_TIMEOUT_SECONDS = 30
NOT_INSTALLED = "the nft program is not on the PATH. Install the nftables package, and use sudo"
NOT_PERMITTED = (
    "not permitted to use nftables. Run as root, or with CAP_NET_ADMIN as an ambient capability"
)


def apply(script: str, *options: str) -> None:
    """One transaction."""
    # Through a pipe, an agent killed halfway would leave nft to carry out half a script.
    with os.fdopen(os.memfd_create("fogward-rules"), "w+") as whole:
        whole.write(script)
        whole.seek(0)
        _nft(*options, "--file", "-", stdin=whole)


def list_table(*options: str) -> str:
    return _nft("--numeric", *options, "list", "table", *rules.TABLE.split())


def remove_table() -> bool:
    """Whether there was one."""
    with plain_errors():
        found = queries.table_exists()
        if found:
            apply(rules.REMOVAL)
    return found


def probe() -> str | None:
    """Why sanctions cannot be enforced, if they cannot. The kernel only tries the rules."""
    try:
        with plain_errors():
            queries.generation()
            apply(rules.new_table(enforce=True), "--check")
    except InputError as error:
        return str(error)
    return None


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise InputError(NOT_PERMITTED) from None
    except OSError as error:
        raise InputError(f"cannot use the kernel's nftables: {error.strerror or error}") from None


def _nft(*arguments: str, stdin: IO[str] | int = subprocess.DEVNULL) -> str:
    try:
        result = subprocess.run(
            ["nft", *arguments],
            stdin=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=NFT_TIMEOUT_SECONDS,
            env=os.environ | {"LC_ALL": "C"},
            start_new_session=True,  # Ctrl-C is for the agent, which then needs nft to clean up
        )
    except FileNotFoundError:
        raise InputError(NOT_INSTALLED) from None
    except subprocess.TimeoutExpired:
        raise InputError(f"nft did not finish in {NFT_TIMEOUT_SECONDS} s") from None
    if "Operation not permitted" in result.stderr:
        raise InputError(NOT_PERMITTED)
    if result.returncode:
        first_line = result.stderr.strip().partition("\n")[0][:200]
        raise InputError(f"nft failed: {first_line or f'exit status {result.returncode}'}")
    return result.stdout
