"""The encoder in sentence-transformers, which sorts texts by length, and in transformers."""

from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.speed.exchange import saved
from benchmarks.speed.race import Lap
from benchmarks.torch_device import DEVICE, wait_for_device

_BATCH_SIZE = 64 if DEVICE.type == "cpu" else 1024


def embedding(folder: Path) -> Lap:
    from sentence_transformers import SentenceTransformer

    inputs = saved(folder)
    model = SentenceTransformer(inputs["encoder"], device=str(DEVICE))
    return lambda: model.encode(inputs["texts"], batch_size=_BATCH_SIZE)


def fine_tuning(folder: Path) -> Lap:
    """Returns a lap of fine-tuning in transformers. It has no dropout, since ours has none."""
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
