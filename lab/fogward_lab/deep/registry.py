"""The deep learners by name. Torch is not imported until one is asked for."""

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
    **dict.fromkeys(TRANSFORMERS, "fogward_lab.deep.transformer:Transformer"),
    **dict.fromkeys(HYBRIDS, "fogward_lab.deep.hybrid:Hybrid"),
    **dict.fromkeys(BASELINES, "fogward_lab.deep.baselines:DeepBaseline"),
}
