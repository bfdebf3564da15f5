"""Makes a `NumpyDetector` of a researcher's `TorchDetector`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import torch

from fogward_core.arrays import Array, Tensors
from fogward_core.errors import InputError
from fogward_lab.federated import NumpyDetector, TorchDetector

_SQUASHING = "SigmoidBackward", "SoftmaxBackward"
_RESHAPING = "SqueezeBackward", "ViewBackward", "SelectBackward", "ReshapeAliasBackward"


class TorchAdapter(NumpyDetector):
    """Keeps one module for all the nodes, and loads a node's state into it before each call.

    The parameters are the floating-point tensors of its `state_dict`. The others, such as
    BatchNorm's count of batches, cannot be averaged, and start each round as they were made.
    """

    def __init__(self, detector: TorchDetector) -> None:
        self._detector, self.radius = detector, detector.radius

    def initial_parameters(self, dimension: int, random: np.random.Generator) -> Tensors:
        with _seeded(random):
            self._module = self._detector.module(dimension)
            if not isinstance(self._module, torch.nn.Module):
                name, found = type(self._detector).__name__, type(self._module).__name__
                raise InputError(f"{name}.module returned {found}, not a torch.nn.Module")
            if any(map(torch.nn.parameter.is_lazy, self._module.parameters())):
                self._module.eval()(torch.zeros(2, dimension))  # which gives lazy layers a size
        state = self._module.state_dict()
        self._unshared = {key: t.clone() for key, t in state.items() if not t.is_floating_point()}
        return self._parameters()

    def train(
        self,
        parameters: Tensors,
        features: Array,
        labels: Array,
        random: np.random.Generator,
        proximal: float = 0.0,
    ) -> Tensors:
        module = self._loaded(parameters).train()
        module.zero_grad()
        with _seeded(random), _proximal_term(module, proximal):
            self._detector.train(module, torch.from_numpy(features), torch.from_numpy(labels))
        return self._parameters()

    def scores(self, parameters: Tensors, features: Array) -> Array:
        module = self._loaded(parameters).eval()
        with torch.no_grad(), _seeded(np.random.default_rng(0)):
            return np.asarray(self._detector.scores(module, torch.from_numpy(features)))

    def _loaded(self, parameters: Tensors) -> torch.nn.Module:
        state = {key: torch.from_numpy(each) for key, each in parameters.items()}
        for key, each in state.items():
            if key.endswith("running_var"):  # a rule with momentum can step past 0
                each.clamp_(min=0)
        self._module.load_state_dict(state | self._unshared)
        return self._module

    def _parameters(self) -> Tensors:
        state = self._module.state_dict().items()
        return {key: each.numpy().copy() for key, each in state if key not in self._unshared}


def attack_logits(outputs: torch.Tensor) -> torch.Tensor:
    """One logit for each row, from a module's one or two outputs."""
    if outputs.shape[1:] not in ((), (1,), (2,)):
        raise InputError(
            f"the module gives outputs of the shape {tuple(outputs.shape)}, and should give "
            "one logit for each row, or two: benign and attack"
        )
    step = outputs.grad_fn
    while step and step.name().startswith(_RESHAPING):
        step = step.next_functions[0][0]
    if step and step.name().startswith(_SQUASHING):  # taken for logits, all would be flagged
        raise InputError("the module should give logits: leave out its last sigmoid or softmax")
    return outputs[:, 1] - outputs[:, 0] if outputs.shape[1:] == (2,) else outputs.reshape(-1)


@contextmanager
def _proximal_term(module: torch.nn.Module, mu: float) -> Iterator[None]:
    """Adds FedProx's term to every gradient, whichever loop and optimiser do the training."""

    def pulled(now: torch.Tensor, base: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
        return gradient + mu * (now.detach() - base)

    with ExitStack() as hooks:
        for each in module.parameters() if mu else ():
            if each.requires_grad:
                hook = partial(pulled, each, each.detach().clone())
                hooks.enter_context(each.register_hook(hook))  # type: ignore[no-untyped-call]
        yield


@contextmanager
def _seeded(random: np.random.Generator) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(random.integers(2**62)))
        yield
