"""Where a report goes: checked before the work, and written whole or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from fogward_core.errors import InputError
from fogward_proto.runtime.files import write_atomically


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    with report_errors(path):
        if path.exists() and any(each.exists() and each.samefile(path) for each in inputs):
            raise InputError("it is one of the inputs")
        # With the name left out, `--report *.log` would take the first log for the report.
        if path.suffix.lower() not in (".html", ".htm"):
            raise InputError("its name must end in .html")
        if path.exists() and not path.is_file():
            raise InputError("it is not a plain file")
        NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}").close()


def write_report(path: Path, page: str) -> None:
    with report_errors(path):
        write_atomically(path, page.encode(), mode=0o644)


@contextmanager
def report_errors(path: Path) -> Iterator[None]:
    """Turns a failure within the block into an InputError that names the report."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot write the report {path}: {error}") from None
