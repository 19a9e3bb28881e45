"""Sees which layers of one module get a gradient, and move."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from ray.rllib.core.learner.learner import Learner

from rllib_tools.audit.samples import checksum
from rllib_tools.support.grouping import grouped

# Reading a gradient waits for the GPU, so only the first steps are looked at.
_MAX_STEPS = 32


class Layers:
    """Follows a module on the learner through one iteration. A layer is what holds parameters."""

    def __init__(self, learner: Learner, name: str, module: torch.nn.Module) -> None:
        self._learner, self._name, self._module = learner, name, module
        named = grouped(
            module.named_parameters(), lambda pair: pair[0].rpartition(".")[0] or pair[0]
        )
        self._all = {layer: [each for _, each in own] for layer, own in named.items()}
        self._before = {layer: checksum(own) for layer, own in self._all.items()}
        self._trainable = [
            layer for layer, own in self._all.items() if any(each.requires_grad for each in own)
        ]
        self._num_steps = 0
        self._with_gradient: set[str] = set()
        self._reached: set[str] = set()  # by a gradient, if only by one of zero
        self._unused: set[str] = set()
        self._hooks = []
        for layer, part in module.named_modules():
            # A hook would have torch compile the module anew.
            has_forward = type(part).forward is not torch.nn.Module.forward
            if (
                layer in self._trainable
                and has_forward
                and not learner.config.torch_compile_learner
            ):
                self._unused.add(layer)
                self._hooks.append(
                    part.register_forward_hook(functools.partial(_note_use, self, layer))
                )

    def __deepcopy__(self, memo: object) -> "Layers":
        return self  # a copy of the module takes its hooks along

    def note_step(self) -> None:
        """Call it after each gradient step that the module was in."""
        self._num_steps += 1
        if self._num_steps <= _MAX_STEPS:
            for layer in set(self._trainable) - self._with_gradient:
                gradients = [each.grad for each in self._all[layer] if each.grad is not None]
                if gradients:
                    self._reached.add(layer)
                if any(each.any() for each in gradients):
                    self._with_gradient.add(layer)

    def finish(self) -> dict[str, Any]:
        """Takes the hooks off, and returns what was seen as plain values."""
        for hook in self._hooks:
            hook.remove()
        optimizers = [each for _, each in self._learner.get_optimizers_for_module(self._name)]
        groups = [group for each in optimizers for group in each.param_groups]
        rates = {id(each): float(group["lr"]) for group in groups for each in group["params"]}
        still = [layer for layer, own in self._all.items() if checksum(own) == self._before[layer]]
        optimized = [layer for layer in self._trainable if id(self._all[layer][0]) in rates]
        without = [layer for layer in optimized if layer not in self._with_gradient]
        chosen = self._learner.config.policies_to_train
        return {
            "num_updates": self._num_steps,
            "num_layers": len(self._trainable),
            "is_to_train": chosen is None or (not callable(chosen) and self._name in chosen),
            "learning_rate": max(rates.values(), default=None),
            "unused": [layer for layer in without if layer in self._unused],
            "no_gradient": [
                layer for layer in without if layer not in self._unused | self._reached
            ],
            "zero_gradient": [layer for layer in without if layer in self._reached - self._unused],
            "not_moved": [each for each in optimized if each in still and each not in without],
            "not_optimized": [e for e in still if e in self._with_gradient and e not in optimized],
            "unregistered": list(_unregistered(self._module)),
        }


def _note_use(layers: Layers, layer: str, *_: object) -> None:
    layers._unused.discard(layer)


def _unregistered(module: torch.nn.Module) -> Iterator[str]:
    """The attributes that hold layers in a plain list or dict, where torch does not find them."""
    known = set(map(id, module.parameters()))
    for prefix, part in module.named_modules():
        for name, value in vars(part).items():
            items = value.values() if isinstance(value, dict) else value
            if isinstance(value, dict | list | tuple):
                layers = [each for each in items if isinstance(each, torch.nn.Module)]
                hidden = [p for each in layers for p in each.parameters() if id(p) not in known]
                if any(each.requires_grad for each in hidden):
                    yield f"{prefix}.{name}".lstrip(".")
