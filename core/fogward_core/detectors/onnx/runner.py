"""A model file's graph in ONNX Runtime, on one thread."""

import os
from functools import cache
from importlib.util import find_spec
from threading import Timer
from typing import Any

import numpy as np

from fogward_core.arrays import Array, Floats
from fogward_core.errors import InputError
from fogward_core.models.model_file import ModelFile
from fogward_core.models.onnx_graph import require_self_contained

ROWS_AT_ONCE = 64  # attention over that many flows still fits a few megabytes
MAX_MEMORY = 192 << 20  # for all of a gateway's graphs, which with the agent fits its 400 MB cap
TRIAL_TIMEOUT = 5.0
_MAX_ERROR_LENGTH = 300
_ROUNDING = 1e-3


def require_onnx_extra() -> None:
    if not find_spec("onnxruntime"):
        raise InputError(
            "a deep model needs onnxruntime: install Fogward with its extra `onnx`, "
            "as in `pip install '.[onnx]'`"
        )


class OnnxRunner:
    """An ONNX Runtime session that checks what its graph gives.

    `on_gateway` holds the graph to MAX_MEMORY, so that it fails before the agent is killed.
    """

    def __init__(self, model: ModelFile, on_gateway: bool = False) -> None:
        require_self_contained(model.graph)
        require_onnx_extra()
        # Official builds report their use to Microsoft, unless this is set before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from onnxruntime.capi import onnxruntime_pybind11_state as native

        # Its errors share no base class but Exception.
        own = (each for each in vars(native).values() if isinstance(each, type))
        errors = [each for each in own if issubclass(each, Exception)]
        self._errors: tuple[type[Exception], ...] = (RuntimeError, ValueError, *errors)
        self._classes = len(model.classes)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # what matters is raised
        options.add_session_config_entry("session.load_model_format", "ONNX")  # as was checked
        if on_gateway:
            _register_bounded_arena()
            options.add_session_config_entry("session.use_env_allocators", "1")
        try:
            self._session = onnxruntime.InferenceSession(
                model.graph,
                options,
                ["CPUExecutionProvider"],
                enable_fallback=0,
                disabled_optimizers=["ConstantFolding"],  # it would run operators past both limits
            )
        except self._errors as error:
            raise InputError(f"ONNX Runtime cannot load the graph: {_brief(error)}") from None
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if (len(inputs), len(outputs)) != (1, 1):
            raise InputError(
                f"the graph should have one input and one output, not {len(inputs)} and "
                f"{len(outputs)}"
            )
        self._input = inputs[0].name

    def __call__(self, matrix: Array) -> Floats:
        """Each class's probability, for preprocessed rows. Raises InputError if it gives other."""
        starts = range(0, len(matrix), ROWS_AT_ONCE)
        parts = [self._run(matrix[start : start + ROWS_AT_ONCE]) for start in starts]
        return np.concatenate([np.empty((0, self._classes)), *parts])

    def try_out(self, matrix: Array) -> None:
        """Runs the first row and then all. Raises InputError if the graph fails or is too slow."""
        import onnxruntime

        options = onnxruntime.RunOptions()
        # The arena outlives a graph, so hand back what a refused or an earlier one took.
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        alarm = Timer(TRIAL_TIMEOUT, setattr, (options, "terminate", True))
        alarm.start()
        try:
            for rows in (matrix[:1], matrix):
                self._run(rows, options)
        except InputError:
            if not options.terminate:
                raise
            raise InputError(
                f"the graph takes over {TRIAL_TIMEOUT:g} s for {len(matrix)} flows: "
                "train a smaller model"
            ) from None
        finally:
            alarm.cancel()

    def _run(self, rows: Array, options: Any = None) -> Array:
        try:
            (given,) = self._session.run(None, {self._input: rows}, options)
        except self._errors as error:
            raise InputError(
                f"the graph fails on float32{list(rows.shape)}: {_brief(error)}"
            ) from None
        wanted = len(rows), self._classes
        if not isinstance(given, np.ndarray) or given.dtype.kind != "f":
            raise InputError("the graph should give a matrix of floats")
        if given.shape != wanted:
            raise InputError(f"the graph gives the shape {given.shape}, and should give {wanted}")
        if not np.isfinite(given).all():
            raise InputError("the graph gives NaN or an infinity")
        if given.min() < -_ROUNDING or np.abs(given.sum(axis=1) - 1).max() > _ROUNDING:
            raise InputError("the graph gives no probabilities that add up to 1: end it in Softmax")
        return given


@cache
def _register_bounded_arena() -> None:
    """Only the process's shared arena can be given a limit."""
    import onnxruntime as ort

    cpu = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(cpu, ort.OrtArenaCfg({"max_mem": MAX_MEMORY}))


def _brief(error: Exception) -> str:
    if "Available memory of" in str(error):
        return f"it needs more than the {MAX_MEMORY >> 20} MiB that a gateway gives its graphs"
    return " ".join(str(error).split())[-_MAX_ERROR_LENGTH:]
