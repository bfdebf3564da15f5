"""The templates of the console and of the replay report, which has no web server."""

from fogward_agent.control.influences import influence_source
from fogward_agent.notify.advice import ADVICE
from fogward_console.pages.health import is_flowing
from fogward_console.wording import sentence, service
from fogward_core.base.text import byte_size, counted, duration
from fogward_lab.report.templating import templates_of

TEMPLATES = templates_of(__package__)
TEMPLATES.globals.update(advice=ADVICE, counted=counted, influence_source=influence_source)
TEMPLATES.filters.update(duration=duration, size=byte_size, sentence=sentence, number="{:,}".format)
TEMPLATES.globals["service"] = service
TEMPLATES.tests["flowing"] = is_flowing
