"""The encoder in transformers. Texts are sorted by length, and each batch is padded to its own."""

from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.speed.exchange import saved
from benchmarks.speed.race import Lap
from benchmarks.torch_device import DEVICE, wait_for_device

_BATCH_SIZE = 64 if DEVICE.type == "cpu" else 1024


def embedding(folder: Path) -> Lap:
    inputs = saved(folder)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(inputs["encoder"])
    model = transformers.AutoModel.from_pretrained(inputs["encoder"], add_pooling_layer=False)
    model.to(DEVICE)

    @torch.inference_mode()
    def lap() -> object:
        tokens, vectors = sorted(tokenizer(inputs["texts"]).input_ids, key=len), []
        for start in range(0, len(tokens), _BATCH_SIZE):
            chosen = {"input_ids": tokens[start : start + _BATCH_SIZE]}
            batch = tokenizer.pad(chosen, return_tensors="pt").to(DEVICE)
            states = model(**batch).last_hidden_state * batch.attention_mask[..., None]
            vectors.append(torch.nn.functional.normalize(states.sum(1)))
        return torch.cat(vectors).cpu()

    return lap


def fine_tuning(folder: Path) -> Lap:
    """Without dropout, since ours has none."""
    inputs = saved(folder / "peer")
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(inputs["encoder"])
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        inputs["encoder"], num_labels=inputs["classes"]
    )
    model.to(DEVICE).eval()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    batches = [
        {**tokenizer(texts, padding=True, return_tensors="pt"), "labels": torch.tensor(y).long()}
        for texts, y in inputs["batches"]
    ]

    def lap() -> None:
        for batch in batches:
            optimizer.zero_grad()
            model(**{name: values.to(DEVICE) for name, values in batch.items()}).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        wait_for_device()

    return lap
