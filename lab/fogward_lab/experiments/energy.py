"""Energy is never measured here. It is processor time times a stated power."""

WATTS = 5.0  # the gateway that the HATS-RL paper has in mind
ENERGY_NOTE = (
    f"Energy is an estimate: processor time on this machine, times {WATTS:g} W. "
    "A gateway's processor is slower."
)


def millijoules(milliseconds: float) -> float:
    return WATTS * milliseconds
