"""PPLM (Dathathri et al. 2020): steering a frozen language model towards a bag of words."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from uqrl.core.errors import UqrlError, require_extra

_KL, _FUSION, _TOP = 0.01, 0.9, 20


class Steered:
    """At each token, the cached keys and values are nudged up the bag's log probability."""

    def __init__(self, name: str, words: Sequence[str], device: torch.device) -> None:
        require_extra("text", "transformers", "transformers")
        from transformers import AutoModelForCausalLM, AutoTokenizer

        try:
            self._tokens: Any = AutoTokenizer.from_pretrained(name)
            model: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise UqrlError(f"Cannot load the language model {name}: {error}") from error
        self._model, self._device = model.to(device).eval().requires_grad_(False), device
        spelled = [self._tokens.encode(f" {word}", add_special_tokens=False) for word in words]
        self._bag = sorted({tokens[0] for tokens in spelled if len(tokens) == 1})
        if not self._bag:
            raise UqrlError(
                "None of the words is one token of the language model. Give commoner ones."
            )

    @torch.no_grad()
    def continued(
        self, texts: Sequence[str], length: int, step: float, rounds: int, random: torch.Generator
    ) -> list[str]:
        """The first two tokens of each text, and `length` more. With no `rounds`, unsteered."""
        end = self._tokens.eos_token_id
        starts = [
            ([end] * 3 + self._tokens.encode(text, add_special_tokens=False)[:2])[-3:]
            for text in texts
        ]
        tokens = torch.tensor(starts, device=self._device)
        past = self._next(tokens[:, :-1], [])[1]
        for _ in range(length):
            logs, onward = self._next(tokens[:, -1:], past)
            if rounds:
                logs = logs.lerp(self._nudged(tokens[:, -1:], past, logs, step, rounds), _FUSION)
            logs[:, end] = -torch.inf
            logs.scatter_add_(1, tokens, logs.new_full(tokens.shape, -2))  # against loops
            best, which = logs.topk(_TOP)
            picks = torch.multinomial(best.softmax(dim=1).cpu(), 1, generator=random).to(which)
            tokens, past = torch.cat([tokens, which.gather(1, picks)], dim=1), onward
        return [
            " ".join(text.split())
            for text in self._tokens.batch_decode(tokens, skip_special_tokens=True)
        ]

    def _nudged(
        self, last: Tensor, past: list[Tensor], plain: Tensor, step: float, rounds: int
    ) -> Tensor:
        for _ in range(rounds):
            with torch.enable_grad():
                past = [part.detach().requires_grad_() for part in past]
                logs = self._next(last, past)[0]
                divergence = (logs.exp() * (logs - plain)).sum()
                gain = logs[:, self._bag].logsumexp(dim=1).sum() - _KL * divergence
                slopes = torch.autograd.grad(gain, past)
            sizes = (
                each.flatten(1).norm(dim=1).clamp_min(1e-12).view(-1, 1, 1, 1) for each in slopes
            )
            past = [
                part + step * g / size for part, g, size in zip(past, slopes, sizes, strict=True)
            ]
        return self._next(last, past)[0]

    def _next(self, tokens: Tensor, past: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The next token's log probabilities, and each layer's keys and values."""
        from transformers import DynamicCache

        cache: Any = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        mask = tokens.new_ones(len(tokens), tokens.shape[1] + (past[0].shape[2] if past else 0))
        name = (
            "cache"
            if "cache" in inspect.signature(self._model.forward).parameters
            else "past_key_values"
        )
        logits = self._model(tokens, attention_mask=mask, **{name: cache}).logits[:, -1]
        return logits.log_softmax(dim=1), [
            t for layer in cache.layers for t in (layer.keys, layer.values)
        ]
