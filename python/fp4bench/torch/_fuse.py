"""Finds a model's layers that can run as one GEMM."""

import ast
import copy
import functools
import inspect
import operator
import textwrap
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, fx, nn
from torch.nn import functional

from fp4bench.torch._joined import Group, JoinedLinear, can_join
from fp4bench.torch._linear import Linear

# The children of one module that take the same input. A pair is gate and up.
PATTERNS = (("q_proj", "k_proj", "v_proj"), ("wq", "wk", "wv"), ("gate_proj", "up_proj"), ("w1", "w3"))


def fuse_layers(model: nn.Module) -> None:
    """Joins the packed layers that match PATTERNS, where that is exact. Names and state dict stay the same."""
    parents = Counter(child for module in model.modules() for child in module._modules.values())
    for module in model.modules():
        for names in PATTERNS:
            layers = [module._modules.get(name) for name in names]
            if (
                all(type(layer) is Linear and parents[layer] == 1 for layer in layers)
                and "forward" not in vars(module)
                and "_joined" not in vars(module)
                and can_join(layers)
            ):
                join(module, names)


def join(module: nn.Module, names: tuple[str, ...]) -> None:
    swiglu = swiglu_of(module, *names) if len(names) == 2 else None
    if not swiglu and not passes_one_input(type(module).forward, names):
        return
    in_order = [name for name in module._modules if name in names]  # as a state dict loads them
    group = Group({name: module._modules[name] for name in names}, in_order[-1], gated=swiglu is not None)
    module._joined = swiglu or group
    module.__class__ = subclass(module.__class__, swiglu_forward if swiglu else sharing_forward)


@functools.cache
def subclass(base: type, forward: Callable[..., object]) -> type:
    """Hooks, or a forward for each instance, would make torch.compile specialise on each module."""

    def reduce(module: nn.Module, _protocol: int) -> tuple[object, ...]:
        return blank, (base, forward), module.__getstate__()

    members = {"forward": forward, "_unjoined": base, "__reduce_ex__": reduce, "__module__": base.__module__}
    return type(base.__name__, (base,), members)


def blank(base: type, forward: Callable[..., object]) -> object:
    """For pickle, which cannot find the subclass by name."""
    return object.__new__(subclass(base, forward))


@functools.cache
def passes_one_input(forward: Callable[..., object], names: tuple[str, ...]) -> bool:
    """Whether the source calls these children on one variable, and does nothing else with it in between.

    That rules out cross-attention, and an in-place write, which no version counter shows under torch.compile.
    """
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(forward)))))
    except (OSError, TypeError, SyntaxError):
        return False
    callees = {f"self.{name}" for name in names}
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) in callees]
    inputs = [x for call in calls for x in call.args if isinstance(x, ast.Name)]
    if len({ast.unparse(call.func) for call in calls}) < len(names) or len(inputs) != len(calls):
        return False
    places = [(x.lineno, x.col_offset) for x in inputs]
    uses = [
        node
        for node in nodes
        if isinstance(node, ast.Name)
        and node.id == inputs[0].id
        and min(places) <= (node.lineno, node.col_offset) <= max(places)
    ]
    return set(uses) == set(inputs)


def sharing_forward(module: nn.Module, *args: object, **kwargs: object) -> object:
    module._joined.open()
    try:
        return type(module)._unjoined.forward(module, *args, **kwargs)
    finally:
        module._joined.close()


class SwiGLU(NamedTuple):
    """The children of a module that computes down(silu(gate(x)) * up(x))."""

    gate: str
    up: str
    down: str
    bypassed: tuple[tuple[str, type], ...]  # all but down


def swiglu_forward(module: nn.Module, *args: Tensor, **kwargs: Tensor) -> Tensor:
    """Runs the module's own forward instead if a child that it would bypass was since hooked or replaced."""
    children, swiglu = module._modules, module._joined
    is_intact = len(args) == 1 and not kwargs
    for name, kind in swiglu.bypassed:
        child = children[name]
        is_intact = (
            is_intact and type(child) is kind and not (child._forward_hooks or child._forward_pre_hooks)
        )
    if is_intact:
        gate, up = children[swiglu.gate], children[swiglu.up]
        if gate.group is up.group and (gate.index, up.index) == (0, 1) and gate.group.is_ready():
            return children[swiglu.down](gate.group(*args))
    return type(module)._unjoined.forward(module, *args, **kwargs)


class Tracer(fx.Tracer):
    """Looks inside activations, but not inside layers."""

    def is_leaf_module(self, module: nn.Module, _name: str) -> bool:
        return bool(module._parameters or module._buffers or module._modules)


def swiglu_of(module: nn.Module, gate: str, up: str) -> SwiGLU | None:
    """Traces forward, as no probe would be sure to meet a clamp."""
    if any(child._forward_hooks or child._forward_pre_hooks for child in module.children()):
        return None
    if module._modules[gate].out_features != module._modules[up].out_features:
        return None
    try:
        nodes = list(Tracer().trace(copy.copy(module)).nodes)
    except Exception:  # noqa: BLE001, as model code that cannot be traced may raise anything
        return None

    def call(op: str, target: object, *inputs: fx.Node | None) -> fx.Node | None:
        found = (node for node in nodes if (node.op, node.target) == (op, target))
        return next((node for node in found if Counter(node.args) == Counter(inputs)), None)

    x, down, output = nodes[0], nodes[-2], nodes[-1]
    activated = call("call_function", functional.silu, call("call_module", gate, x))
    product = call("call_function", operator.mul, activated, call("call_module", up, x))
    steps = [x, gate, activated, up, product, down, output]
    if len(nodes) != len(steps) or product is None or output.args != (down,) or down.kwargs:
        return None
    if down.op != "call_module" or down.args != (product,) or down.target not in module._modules:
        return None
    kinds = {name: type(child) for name, child in module.named_children() if name != down.target}
    return SwiGLU(gate, up, down.target, tuple((kinds | dict.fromkeys((gate, up), JoinedLinear)).items()))
