"""Progress bars, on standard error. Where that is no terminal, only a finished bar is written."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars

from fogward_core.base.text import escape_unprintable
from fogward_lab.learning.protocol import Progress

_TITLE_WIDTH = 28


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Shows a bar, and yields the function that moves it. It pulses until that is first called."""
    with Bars(
        TextColumn(f"{{task.description:{_TITLE_WIDTH}}}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        refresh_per_second=2,
        redirect_stdout=False,
    ) as bars:
        task = bars.add_task(escape_unprintable(title), total=None)
        try:
            yield lambda done: bars.update(task, total=1, completed=done)
        except BaseException:
            bars.remove_task(task)
            raise
        bars.update(task, total=1, completed=1)
