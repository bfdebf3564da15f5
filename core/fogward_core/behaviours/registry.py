"""The list of behaviours. Where two find the same thing at the same level, the earlier is told."""

from fogward_core.behaviours.beacon import Beacon
from fogward_core.behaviours.behaviour import Behaviour
from fogward_core.behaviours.dns_tunnel import DnsTunnel
from fogward_core.behaviours.flood import Flood
from fogward_core.behaviours.forgery import Forgery
from fogward_core.behaviours.generated_names import GeneratedNames
from fogward_core.behaviours.guessing import Guessing
from fogward_core.behaviours.learned import Learned
from fogward_core.behaviours.long_connection import LongConnection
from fogward_core.behaviours.new_destination import NewDestination
from fogward_core.behaviours.scan import Scan
from fogward_core.behaviours.spam import Spam
from fogward_core.behaviours.upload import Upload

LEARNED = Learned()
BEHAVIOURS: tuple[Behaviour, ...] = (
    *(Forgery(), Spam(), Guessing(), Scan(), Flood()),
    *(Upload(), Beacon(), LongConnection(), NewDestination(), DnsTunnel(), GeneratedNames()),
    LEARNED,
)


def _overriding(method: str) -> tuple[Behaviour, ...]:
    default = getattr(Behaviour, method)
    return tuple(each for each in BEHAVIOURS if getattr(type(each), method) is not default)


OF_FLOWS, OF_CONTACTS, OF_NAMES = map(_overriding, ("suspects", "review_contact", "review_names"))
