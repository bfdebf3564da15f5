"""`fogward prior`: build what a detector knows before its first label."""

from pathlib import Path
from typing import Annotated

import typer

from fogward_core.errors import InputError
from fogward_generator.defaults import PRIOR_SEED


def prior(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it.")],
    demo: Annotated[
        bool, typer.Option("--demo", help="Leave out the attacks that the demo teaches by gossip.")
    ] = False,
    seed: Annotated[
        int, typer.Option(min=0, help="The shipped priors use the default.")
    ] = PRIOR_SEED,
) -> None:
    """Build a prior from simulated traffic alone. It takes about a minute.

    Example: fogward prior my.safetensors --seed 5
    """
    from fogward_core.models.priors import prior_bytes
    from fogward_generator.prior import build_prior
    from fogward_generator.scenario import KNOWN
    from fogward_generator.traffic.attacks import ATTACKS
    from fogward_generator.traffic.infections import INFECTIONS
    from fogward_proto.runtime.files import write_atomically

    if not file.parent.is_dir():
        raise InputError(f"cannot write {file}: {file.parent} is not a folder")
    content = prior_bytes(build_prior(KNOWN if demo else (*ATTACKS, *INFECTIONS), seed))
    try:
        write_atomically(file, content, mode=0o644)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
