"""Checks that the extras `lab` and `deep` are installed, which a gateway does without."""

from importlib.util import find_spec

from fogward_core.errors import InputError

_PACKAGE_NAMES = {"sklearn": "scikit-learn", "imblearn": "imbalanced-learn"}


def require_lab_extra() -> None:
    tables, plots = ("pandas", "pyarrow", "sklearn", "imblearn"), ("matplotlib", "shap", "lime")
    _require("lab", *tables, *plots, "onnx", "onnxruntime", "skl2onnx", "tomli_w")


def require_deep_extra(*more: str) -> None:
    """`more` names those of its modules that only this caller needs."""
    _require("deep", "torch", "onnx", "onnxscript", "onnxruntime", *more)


def _require(extra: str, *modules: str) -> None:
    if missing := [_PACKAGE_NAMES.get(name, name) for name in modules if not find_spec(name)]:
        raise InputError(
            f"this needs {', '.join(missing)}: install Fogward with its extra `{extra}`, "
            f"as in `pip install '.[{extra}]'`"
        )
