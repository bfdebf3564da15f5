"""The deep learners by name. Torch is not imported until one is asked for."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fogward_lab.datasets.extra import require_deep_extra

if TYPE_CHECKING:
    from fogward_lab.learning.protocol import Learner

FORMS = "encoder", "decoder", "encoder-decoder"

# Each name's form and preset. The encoder and the default preset go without saying.
TRANSFORMERS = {
    f"transformer{form_part}{preset_part}": (form, preset)
    for preset, preset_part in {"default": "", "small": "-small", "paper": "-paper"}.items()
    for form, form_part in zip(FORMS, ("", "-decoder", "-encoder-decoder"), strict=True)
}
HYBRIDS = "hybrid", "hybrid-small"
BASELINES = "dnn", "cnn", "rnn", "lstm", "gru", "bi-lstm", "cnn-lstm"

DEEP_LEARNERS = {
    **dict.fromkeys(TRANSFORMERS, "transformer:Transformer"),
    **dict.fromkeys(HYBRIDS, "hybrid:Hybrid"),
    **dict.fromkeys(BASELINES, "baselines:DeepBaseline"),
}


def make_deep(name: str) -> "Learner":
    require_deep_extra()
    learner: Learner = resolve_name(f"{__package__}.{DEEP_LEARNERS[name]}")(name)
    return learner
