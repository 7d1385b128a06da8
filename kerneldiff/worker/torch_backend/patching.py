"""A function that patches one of `transformers`' models, as a small model of that kind."""

from __future__ import annotations

import functools
import importlib
import inspect
import re
import sys
from collections.abc import Mapping
from typing import Any

import torch

from ..protocol import MODEL_WIDTH

_MOST_WEIGHTS = 1 << 22
# By the pattern of a configuration's field. The others keep the architecture's own values.
_SMALL = {
    "hidden_size|embed_dim|out_hidden_size": MODEL_WIDTH,
    r"\w*intermediate_size\w*|vocab_size\w*": 96,
    "num_hidden_layers|depth": 2,
    "num_(attention_)?heads": 4,
    r"(\w+_)?head_dim|\w+_lora_rank": 16,
    "(n_routed|num|num_local)_experts": 4,
    "num_experts_per_tok": 2,
    "n_group|topk_group|first_k_dense_replace": 1,
    "sliding_window|attention_chunk_size": 8,
    r"\w*(dropout|pdrop|jitter_noise)": 0.0,
    "(pad|bos|eos)_token_id": 0,
}


class Patched(torch.nn.Module):  # type: ignore[misc]
    """Gives the loss in training, then the loss and the logits in inference."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, hidden_states: Any, labels: Any) -> tuple[Any, Any, Any]:
        given = {"inputs_embeds": hidden_states, "labels": labels, "use_cache": False}
        with torch.no_grad():
            loss, logits = self.model.eval()(**given, return_dict=False)[:2]
        return self.model.train()(**given).loss, loss, logits


def patched_model(patch: Any, architecture: str, settings: Mapping[str, Any]) -> Patched:
    """Without `patch`, the model as it comes. The setting `model` asks to patch a built one."""
    if _weights(architecture) > _MOST_WEIGHTS:
        raise NotImplementedError(f"no small model of the architecture {architecture} is known")
    kind, config = _small_model(architecture)
    settings = dict(settings)
    if patch and "config" in inspect.signature(patch).parameters:
        return Patched(patch(config, **settings))
    built = kind(config) if settings.pop("model", False) else None
    if patch:
        patch(**settings, **({"model": built} if built else {}))
    return Patched(built or kind(config))


def _small_model(architecture: str) -> tuple[Any, Any]:
    kind = _language_model(_modelling(architecture))
    return kind, kind.config_class(**_shrunk(kind.config_class()), attn_implementation="eager")


@functools.cache
def _weights(architecture: str) -> int:
    kind, config = _small_model(architecture)
    with torch.device("meta"):
        return sum(weight.numel() for weight in kind(config).parameters())


def _language_model(module: Any) -> Any:
    for ending in ("ForCausalLM", "ForConditionalGeneration"):
        for name, kind in vars(module).items():
            if name.endswith(ending) and kind.__module__ == module.__name__:
                return kind
    raise NotImplementedError(f"{module.__name__} has no language model")


def _shrunk(config: Any) -> dict[str, Any]:
    given = config.to_dict()
    small: dict[str, Any] = {
        name: value
        for pattern, value in _SMALL.items()
        for name in given
        if re.fullmatch(pattern, name) and given[name] is not None
    }
    if heads := given.get("num_key_value_heads"):
        small["num_key_value_heads"] = 4 if heads == given.get("num_attention_heads") else 2
    parts = {name: getattr(config, name, None) for name in config.sub_configs}
    return small | {name: _shrunk(part) for name, part in parts.items() if part}


class Patches:
    """Undoes them at its end: a worker makes many calls, and no patch may outlast its own."""

    def __init__(self, architecture: str) -> None:
        _modelling(architecture)
        self._modules = _modelling_modules()
        layers = {
            one for module in self._modules for one in vars(module).values() if _is_layer(one)
        }
        owners = [*self._modules, *layers, torch.nn, torch.nn.functional]
        self._saved = [(owner, dict(vars(owner))) for owner in owners]

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        for owner, was in self._saved:
            for name in vars(owner).keys() - was.keys():
                delattr(owner, name)
            for name, value in was.items():
                if vars(owner).get(name) is not value:
                    setattr(owner, name, value)
        for module in _modelling_modules() - self._modules:
            importlib.reload(module)


def _modelling(architecture: str) -> Any:
    return importlib.import_module(f"transformers.models.{architecture}.modeling_{architecture}")


def _modelling_modules() -> set[Any]:
    patchable = re.compile(r"transformers\.(models\.\w+\.modeling_|loss\.)\w+")
    return {module for name, module in list(sys.modules.items()) if patchable.fullmatch(name)}


def _is_layer(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, torch.nn.Module)
