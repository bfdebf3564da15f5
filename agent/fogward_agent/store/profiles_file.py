"""The file that holds the devices' profiles."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fogward_agent.runtime.problems import Problems
from fogward_agent.store.compressed import compress, decompress_json_list, size_of
from fogward_agent.store.tensor_file import TensorFile
from fogward_core.arrays import Tensors

NAME = "profiles"
MAX_BYTES_PER_SECOND = 1_500_000 / 86_400  # of routine saves, to spare an SD card
MAX_PAUSE_SECONDS = 86_400.0
COMPRESSION = 3  # an order waits for it; the usual 6 takes four times as long, to save a tenth


class ProfilesFile:
    """Holds the profiles as compressed JSON, in the one array of a safetensors file.

    That gives them the checksum of the habits' file, and the same handling when it is damaged.
    """

    def __init__(self, folder: Path, problems: Problems) -> None:
        self._file = TensorFile(folder, NAME, "zlib-json", problems)
        self._bytes = 0

    @property
    def pause_seconds(self) -> float:
        """How long routine saves should lie apart, for a file of this size."""
        return min(self._bytes / MAX_BYTES_PER_SECOND, MAX_PAUSE_SECONDS)

    def restore(self, load: Callable[[Iterator[Any]], None]) -> None:
        """Passes the profiles to `load`. An unusable file is set aside, and becomes a problem."""

        def unpack(state: Tensors) -> None:
            load(decompress_json_list(state, NAME))
            self._bytes = size_of(state)

        self._file.restore(unpack, "The devices' profiles are learned anew")

    def write_if_changed(self, text: bytes) -> None:
        """`text` is the profiles' JSON, from `json_list`."""
        state = {NAME: compress(text, COMPRESSION)}
        self._file.write_if_changed(state)
        self._bytes = size_of(state)
