"""Registering a computation as an operator that autograd, ``torch.func``, ``compile`` and ``export`` all understand.

``torch.library.custom_op`` would do part of this, but its gradients fail under ``torch.func``, it drops forward-mode
tangents silently, and its first call imports the compiler, which takes seconds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from chordnet.errors import ChordnetError

# An argument is a tensor, a list of tensors or a constant. Gradients, and vmap's axes, are nested as arguments are.
Arguments = Sequence[Any]
Cotangents = Sequence[Tensor | None]

_library = torch.library.Library("chordnet", "FRAGMENT")
_ORDINARY = (Tensor, torch.nn.Parameter)


class Operator(ABC):
    """Each subclass is registered as ``torch.ops.chordnet.<name>`` by making its one instance."""

    name: ClassVar[str]
    parameters: ClassVar[str]  # In torch's schema language.
    saved_outputs: ClassVar[slice] = slice(0)  # Those that ``gradient`` needs.

    def __init__(self) -> None:
        _library.define(f"{self.name}({self.parameters}) -> Tensor[]")
        self.registered = getattr(torch.ops.chordnet, self.name).default
        _library.impl(self.name, self._contiguous, "CompositeExplicitAutograd")
        _library.impl(self.name, self._differentiated, "Autograd")
        _library.impl(self.name, self._differentiated, "FuncTorchDynamicLayerFrontMode")
        torch.library.register_fake(self.registered, self.shapes, lib=_library)

    @abstractmethod
    def compute(self, *arguments: Any) -> list[Tensor]:
        """Return the results by any means, given real tensors. They are new, and need no gradients."""

    @abstractmethod
    def shapes(self, *arguments: Any) -> list[Tensor]:
        """Return empty tensors like the results."""

    def literal(self, *arguments: Any) -> list[Tensor]:
        """Return the results by plain torch operations, which serve forward mode and derivatives of any order.

        An operator without this is not differentiable, and must be given detached tensors.
        """
        raise ChordnetError(f"{self.name} has no derivative")

    def gradient(self, arguments: Arguments, outputs: list[Tensor], cotangents: Cotangents, wanted: Arguments) -> Any:
        """Return the gradient by each argument. A subclass does it faster, through other operators."""
        return pull_back(self.literal, arguments, cotangents, wanted)

    def batched(self, size: int, axes: Arguments, arguments: Arguments) -> list[Tensor]:
        """Return the results of ``vmap``, with its axis first. A subclass does it without the loop."""
        flat = _flat(arguments)
        flat_axes = _flat_like(axes, arguments)
        results = []
        for index in range(size):
            chosen = [value if axis is None else value.select(axis, index) for value, axis in zip(flat, flat_axes)]
            results.append(self(*_nested(chosen, _nesting(arguments))))
        return [torch.stack(outputs) for outputs in zip(*results)]

    def __call__(self, *arguments: Any) -> list[Tensor]:
        if torch.compiler.is_compiling():
            return self.registered(*arguments)
        tensors = _tensors(arguments)
        if not _unobserved(tensors):
            return self.registered(*arguments)
        # The dispatcher would cost more than a small chain does.
        if may_differentiate(tensors):
            return self._differentiated(*arguments)
        return self.compute(*arguments)

    def _contiguous(self, *arguments: Any) -> list[Tensor]:
        """Compiled code relies on the strides that ``shapes`` gave."""
        with torch.no_grad():
            return [output.contiguous() for output in self.compute(*arguments)]

    def _differentiated(self, *arguments: Any) -> list[Tensor]:
        if _in_forward_mode() and type(self).literal is not Operator.literal:
            return self.literal(*arguments)
        return list(_Recorded.apply(self, _nesting(arguments), *_flat(arguments)))


class _Recorded(torch.autograd.Function):
    @staticmethod
    def forward(*inputs: Any) -> tuple[Tensor, ...]:
        operator, nesting, *flat = inputs
        arguments = _nested(flat, nesting)
        if not torch.compiler.is_compiling() and _unobserved(_tensors(arguments)):
            return tuple(output.detach() for output in operator.compute(*arguments))
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(operator.registered(*arguments))

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        context.operator, context.nesting, *flat = inputs
        context.constants = [None if isinstance(value, Tensor) else value for value in flat]
        tensors = [value if isinstance(value, Tensor) else None for value in flat]
        context.save_for_backward(*tensors, *output[context.operator.saved_outputs])
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        saved = context.saved_tensors
        count = len(context.constants)
        if all(cotangent is None for cotangent in cotangents):
            return (None,) * (2 + count)
        flat = [constant if tensor is None else tensor for tensor, constant in zip(saved, context.constants)]
        arguments = _nested(flat, context.nesting)
        wanted = context.needs_input_grad[2:]
        nested_wanted = _nested(wanted, context.nesting)
        gradients = context.operator.gradient(arguments, list(saved[count:]), cotangents, nested_wanted)
        flat_gradients = _flat_like(gradients, arguments)
        return None, None, *(gradient if want else None for gradient, want in zip(flat_gradients, wanted))

    @staticmethod
    def vmap(info: Any, axes: Any, operator: Operator, nesting: "_Nesting", *flat: Any) -> tuple[Any, int]:
        outputs = operator.batched(info.batch_size, _nested(axes[2:], nesting), _nested(flat, nesting))
        return tuple(outputs), 0


def pull_back(function: Callable[..., list[Tensor]], arguments: Arguments, cotangents: Cotangents, wanted: Any) -> Any:
    """Return the gradient of a function of plain torch operations, by the arguments that are wanted."""
    flat = _flat(arguments)
    nesting = _nesting(arguments)
    places = [place for place, want in enumerate(_flat_like(wanted, arguments)) if want]

    def with_cotangents(*varied: Tensor) -> list[Tensor]:
        replacements = dict(zip(places, varied))
        outputs = function(*_nested([replacements.get(place, value) for place, value in enumerate(flat)], nesting))
        return [output for output, cotangent in zip(outputs, cotangents) if cotangent is not None]

    pull = torch.func.vjp(with_cotangents, *(flat[place] for place in places))[1]
    gradients = dict(zip(places, pull([cotangent for cotangent in cotangents if cotangent is not None])))
    return _nested([gradients.get(place) for place in range(len(flat))], nesting)


def needs_gradient(tensors: Iterable[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def may_differentiate(tensors: Iterable[Tensor]) -> bool:
    """Under ``vmap`` or in forward mode, a tensor does not show that a derivative is being taken through it."""
    return needs_gradient(tensors) or _in_forward_mode() or torch._C._are_functorch_transforms_active()


def _in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def _unobserved(tensors: list[Tensor]) -> bool:
    """Say whether the tensors are real, and no transform or tracer needs to see the operator."""
    if torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack():
        return False
    for tensor in tensors:
        if type(tensor) not in _ORDINARY or tensor.is_meta or not torch._C._has_storage(tensor):
            return False
    return True


class _Nesting:
    """The length of each argument that is a list, and None for the others. ``torch.func`` would unpack a tuple."""

    def __init__(self, lengths: list[int | None]) -> None:
        self.lengths = lengths


def _nesting(arguments: Arguments) -> _Nesting:
    return _Nesting([len(argument) if isinstance(argument, list) else None for argument in arguments])


def _flat(arguments: Arguments) -> list[Any]:
    flat = []
    for argument in arguments:
        flat += argument if isinstance(argument, list) else [argument]
    return flat


def _flat_like(values: Arguments, arguments: Arguments) -> list[Any]:
    """Flatten values that are nested as the arguments are, where one value may stand for a whole list."""
    return _flat(
        [
            [value] * len(argument) if isinstance(argument, list) and not isinstance(value, list) else value
            for value, argument in zip(values, arguments, strict=True)
        ]
    )


def _nested(flat: Sequence[Any], nesting: _Nesting) -> list[Any]:
    values = iter(flat)
    return [next(values) if length is None else [next(values) for _ in range(length)] for length in nesting.lengths]


def _tensors(arguments: Arguments) -> list[Tensor]:
    tensors = []
    for argument in arguments:
        if type(argument) is list:
            tensors += [value for value in argument if type(value) is not int]
        elif argument is not None and type(argument) not in (bool, int, str):
            tensors.append(argument)
    return tensors
