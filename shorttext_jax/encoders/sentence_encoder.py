"""Running any model that sentence-transformers can load, frozen, in PyTorch."""

import gc
import importlib.util
import json
import tempfile
import threading
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from shorttext_jax.encoders.hub import load_with_library, reading_encoder
from shorttext_jax.encoders.subwords import Subwords, build_tokenizer, subword_texts, valid_text
from shorttext_jax.text.coverage import by_pieces
from shorttext_jax.util.errors import EncoderError, InputError
from shorttext_jax.util.storage import Parts, group, ungroup

_MAX_TOKENS = 512  # some models take 8,192, at a cost that one long text should not bring


class SentenceEncoder:
    def __init__(self, model: Any, prompt: str) -> None:
        self._model, self._prompt = model, prompt
        self._lock = threading.Lock()  # transformers sets the tokenizer up anew for each call

    @classmethod
    def fetch(cls, source: str, prompt: str, reason: str) -> Self:
        """Loads the model. If PyTorch is missing, the error gives `reason` for needing it."""
        load = _library(reason).SentenceTransformer
        with reading_encoder(source):
            settings = {"device": "cpu", "model_kwargs": {"dtype": "float32"}}
            model = load_with_library(source, "sentence_model", load, **settings)
            if hasattr(model[0], "auto_model"):
                model.max_seq_length = min(model.max_seq_length, _MAX_TOKENS)
                if model.tokenizer.pad_token is None:  # as in GPT-2
                    model.tokenizer.pad_token = model.tokenizer.eos_token
            encoder = cls(model, prompt)
            encoder.embed(["A trial."])
        return encoder

    @classmethod
    def from_parts(cls, parts: Parts) -> Self:
        library = _library("This model's encoder is not of the BERT family.")
        with tempfile.TemporaryDirectory() as folder:
            for name, content in ungroup("files", parts).items():
                if not (path := Path(folder, name).resolve()).is_relative_to(
                    Path(folder).resolve()
                ):
                    raise InputError(f"The model's encoder has a file outside its folder: {name}.")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.tobytes())
            # Some versions of the library trust any code that a folder names.
            modules = json.loads(Path(folder, "modules.json").read_bytes())
            if not all(module["type"].startswith("sentence_transformers.") for module in modules):
                raise InputError("The model's encoder names its own code, which is never run.")
            model = library.SentenceTransformer(
                folder, device="cpu", trust_remote_code=False, local_files_only=True
            )
            # The weights are mapped from their file, which Windows could then not delete.
            for tensor in (*model.parameters(), *model.buffers()):
                tensor.data = tensor.data.clone()
            gc.collect()
        return cls(model, parts["prompt"][0])

    def parts(self) -> Parts:
        """Returns the files that the library saves, as arrays of bytes."""
        with tempfile.TemporaryDirectory() as folder, self._lock:
            self._model.save(folder, create_model_card=False)
            paths = sorted(filter(Path.is_file, Path(folder).rglob("*")))
            files = {p.relative_to(folder).as_posix(): np.fromfile(p, np.uint8) for p in paths}
        return group("files", files) | {"prompt": [self._prompt]}

    @property
    def width(self) -> int:
        return self._model.get_embedding_dimension()

    def embed(self, texts: list[str]) -> Float[np.ndarray, "texts width"]:
        with self._lock:
            vectors = self._model.encode(
                list(map(valid_text, texts)), prompt=self._prompt or None, show_progress_bar=False
            )
        return np.asarray(vectors, np.float32).reshape(len(texts), self.width)

    def knows(self, word: str) -> bool:
        tokenizer = self._model.tokenizer
        with self._lock:
            return by_pieces(getattr(tokenizer, "backend_tokenizer", tokenizer))(word)

    def subwords(self) -> Subwords | None:
        """Returns the vocabulary and its vectors, if the tokenizer is from `tokenizers`."""
        backend = getattr(self._model.tokenizer, "backend_tokenizer", self._model.tokenizer)
        if not hasattr(backend, "to_str"):
            return None
        tokenizer, first = build_tokenizer(backend.to_str(), _MAX_TOKENS), self._model[0]
        table = (
            first.auto_model.get_input_embeddings()
            if hasattr(first, "auto_model")
            else first.embedding
        )
        pieces = subword_texts(tokenizer)
        return Subwords(tokenizer, pieces, table.weight.detach().float().numpy()[: len(pieces)])


def _library(reason: str) -> Any:
    if importlib.util.find_spec("sentence_transformers") is None:
        raise EncoderError(
            reason,
            'It can run on PyTorch: pip install ".[torch]", which adds torch and '
            "sentence-transformers. Or train with a BERT or --encoder=none.",
        )
    import sentence_transformers
    import transformers

    transformers.logging.disable_progress_bar()
    return sentence_transformers
