"""The encoder, fine-tuned in PyTorch as transformers' users would."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import transformers
from transformers.trainer_pt_utils import get_length_grouped_indices

from benchmarks.peers import PeerData
from benchmarks.torch_device import DEVICE
from shorttext_jax.util.blocks import blocks

_MAX_TOKENS, _WARM_UP = 100, 0.1
_MANY_ROWS, _SCORED_AT_ONCE = 100_000, 256
_LEAST_EPOCHS, _LEAST_STEPS = 3, 500


def fine_tuned_scores(
    rows: PeerData, encoder: str, rate: float, *, bfloat16: bool
) -> Iterator[np.ndarray]:
    """Yields scores of rows × classes after each epoch. Those of training rows are zero."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(encoder)
    tokens = tokenizer(rows.table.text.tolist(), truncation=True, max_length=_MAX_TOKENS).input_ids

    def batch(numbers: np.ndarray) -> Any:
        chosen = {"input_ids": [tokens[row] for row in numbers]}
        return tokenizer.pad(chosen, return_tensors="pt").to(DEVICE)

    lengths = [len(tokens[row]) for row in rows.train]
    batch_size = 64 if len(lengths) >= _MANY_ROWS else 32
    steps = -(-len(lengths) // batch_size)
    epochs = max(_LEAST_EPOCHS, _LEAST_STEPS // steps)
    torch.manual_seed(0)
    # In bfloat16 on a CPU, plain attention takes a sixth less time than the default kernel.
    attention = "eager" if bfloat16 and DEVICE.type == "cpu" else None
    precision = torch.autocast(DEVICE.type, torch.bfloat16, enabled=bfloat16)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoder, num_labels=len(rows.classes), attn_implementation=attention
    ).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), rate, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(
        optimizer, int(_WARM_UP * epochs * steps), epochs * steps
    )
    for _ in range(epochs):
        model.train()
        for numbers in blocks(
            rows.train[get_length_grouped_indices(lengths, batch_size)], batch_size
        ):
            labels = torch.tensor(rows.labels[numbers], device=DEVICE)
            with precision:
                loss = model(**batch(numbers), labels=labels).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        model.eval()
        scores = np.zeros((len(tokens), len(rows.classes)), np.float32)
        held_out = sorted([*rows.validation, *rows.test], key=lambda row: len(tokens[row]))
        with torch.inference_mode():
            for numbers in blocks(np.array(held_out), _SCORED_AT_ONCE):
                scores[numbers] = model(**batch(numbers)).logits.cpu().numpy()
        yield scores
