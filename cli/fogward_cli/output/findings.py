"""How findings and sanctions are put into words, wherever a command shows them."""

from fogward_agent.control import Answer


def effect_and_reason(sanction: Answer) -> str:
    """As in "blocked: TCP port 23; tried 412 hosts". An earlier version's agent gives no effect."""
    return "; ".join(filter(None, (sanction["effect"], sanction["reason"])))
