"""Token states of GPT-2, BART, XLNet and other models that run on PyTorch alone."""

import importlib.util
import json
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.encoders.hub import load_with_library, reading_encoder
from shorttext_jax.encoders.pretrained import read_tokenizer
from shorttext_jax.encoders.subwords import build_tokenizer, subword_tokens
from shorttext_jax.text.coverage import by_pieces
from shorttext_jax.util.blocks import blocks
from shorttext_jax.util.errors import EncoderError, InputError
from shorttext_jax.util.storage import Parts, group, ungroup

_MAX_TOKENS, _TOKENS_PER_BATCH = 256, 1024


class TorchEncoder:
    def __init__(self, model: Any, tokenizer_json: str) -> None:
        self._config, self.tokenizer_json = model.config, tokenizer_json
        # BART's decoder would only try to repeat the text.
        self.network = (model.encoder if model.config.is_encoder_decoder else model).eval()
        positions = model.config.max_position_embeddings  # XLNet's -1 is no limit
        limit = min(positions, _MAX_TOKENS) if positions > 0 else _MAX_TOKENS
        self._tokenizer = build_tokenizer(tokenizer_json, limit)

    @classmethod
    def fetch(cls, source: str) -> Self:
        _require_torch()
        import torch
        import transformers

        with reading_encoder(source):
            model, found = load_with_library(
                source,
                "model",
                transformers.AutoModel.from_pretrained,
                dtype=torch.float32,
                output_loading_info=True,
            )
            if missing := found["missing_keys"]:  # transformers would fill them in at random
                raise InputError(f"its weights lack {min(missing)}")
            return cls(model, read_tokenizer(source, model.config.vocab_size))

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        _require_torch()
        import torch
        import transformers

        config = transformers.AutoConfig.for_model(**json.loads(parts["torch_config"][0]))
        encoder = cls(transformers.AutoModel.from_config(config), parts["tokenizer"][0])
        weights = ungroup("weights", parts)
        encoder.network.load_state_dict({name: torch.tensor(weights[name]) for name in weights})
        return encoder

    def parts(self) -> Parts:
        weights = {name: value.numpy() for name, value in self.network.state_dict().items()}
        settings = {"torch_config": [self._config.to_json_string(use_diff=False)]}
        return settings | {"tokenizer": [self.tokenizer_json]} | group("weights", weights)

    @property
    def width(self) -> int:
        return self._config.hidden_size

    def knows(self, word: str) -> bool:
        return by_pieces(self._tokenizer)(word)

    def states(self, texts: list[str]) -> Iterator[tuple[int, Float[np.ndarray, "tokens width"]]]:
        """Yields each text's number and the last layer at its tokens, in no particular order.

        A batch holds texts of one length, since each model pads in a different way.
        """
        import torch

        sequences = subword_tokens(self._tokenizer, texts)
        for length in np.unique(sequences.lengths).tolist():
            alike = np.flatnonzero(sequences.lengths == length)
            for rows in blocks(alike, _TOKENS_PER_BATCH // max(length, 1)):
                hidden = np.zeros((len(rows), 0, self.width), np.float32)
                if length:
                    tokens = torch.tensor(sequences.padded(rows, length), dtype=torch.long)
                    with torch.inference_mode():
                        hidden = self.network(tokens).last_hidden_state.numpy()
                yield from zip(rows, hidden, strict=True)


def _require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise EncoderError(
            "An encoder outside the BERT family runs on PyTorch. Install it (pip install torch).",
            "Or train with a BERT or --encoder=none.",
        )
