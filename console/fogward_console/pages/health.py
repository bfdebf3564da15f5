"""What a gateway's status says about its health."""

from fogward_agent.control import Answer

QUIET_SOURCE_SECONDS = 900.0  # no site is silent for so long


def problems_of(status: Answer) -> list[str]:
    texts = [each["text"] for each in status["problems"]]
    if (firewall := status["firewall_problem"]) and not any(firewall in each for each in texts):
        texts.insert(0, f"the firewall does not work: {firewall}")
    if status["key_revoked"]:
        texts.append("its key is revoked, so the fleet refuses it until it has a new one")
    return texts


def is_flowing(source: Answer) -> bool:
    age = source["last_record_age"]
    return age is not None and age < QUIET_SOURCE_SECONDS


def sees_traffic(status: Answer) -> bool:
    return any(map(is_flowing, status["sources"]))
