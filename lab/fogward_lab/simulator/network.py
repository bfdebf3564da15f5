"""What lies between simulated nodes."""

from dataclasses import dataclass

from fogward_core.errors import InputError


@dataclass(frozen=True, slots=True)
class Network:
    """The loss, delay and speed of the links between simulated nodes.

    A lost message fails its whole call. That is harsher than lost packets, which TCP resends.
    """

    loss: float = 0.0  # of each request, reply and push
    delay: float = 0.05  # mean seconds one way; each message takes from half to 1.5 times this
    bytes_per_second: float = 1.25e6  # for each message

    def __post_init__(self) -> None:
        if not (0 <= self.loss <= 1 and self.delay >= 0 and self.bytes_per_second > 0):
            raise InputError("loss is from 0 to 1, delay at least 0, and the speed above 0")
