"""CharCNN (Zhang et al., 2015): six convolutions over characters, then two dense layers."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from gcn_jax.baselines.config import CharCNNConfig
from shorttext_jax.baselines.networks import Head, Output
from shorttext_jax.baselines.scorer import NetworkScorer, training_words
from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.layers.convolution import windows
from shorttext_jax.layers.dropout import RowKeys
from shorttext_jax.layers.embedding import Embedding
from shorttext_jax.text.rare_words import hide_rare, in_enough_rows
from shorttext_jax.text.vocabulary import PADDING, Ragged, Vocabulary
from shorttext_jax.training.batching import Inputs
from shorttext_jax.training.task import Params
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.characters import normalize_visible
from shorttext_jax.util.storage import Parts

# Each pair is a layer's kernel size, and the size of the pooling after it.
_LAYERS = ((7, 3), (7, 3), (3, 1), (3, 1), (3, 1), (3, 3))
_STRIDE = 27  # This is the product of the pooling sizes.


class CharCNN(nn.Module):
    config: CharCNNConfig
    characters: int
    classes: int

    @nn.compact
    def __call__(self, tokens: Int[Array, "rows steps"], keys: RowKeys | None) -> Output:
        config = self.config
        # All texts have one length, since padding passes through the layers too.
        missing = config.max_length + -config.max_length % _STRIDE - tokens.shape[1]
        tokens = jnp.pad(tokens, ((0, 0), (0, missing)), constant_values=PADDING)
        hidden, _ = Embedding(self.characters, config.embedding_size, name="characters")(tokens)
        for number, (kernel, pooling) in enumerate(_LAYERS):
            start = nn.initializers.variance_scaling(0.01 if number else 1, "fan_in", "normal")
            dense = nn.Dense(config.hidden_size, kernel_init=start, name=f"filters_{number}")
            found = nn.relu(dense(windows(hidden, kernel)))
            # Without residual connections, six layers learn little from a few thousand rows.
            hidden = hidden + found if number else found
            hidden = hidden.reshape(len(tokens), -1, pooling, config.hidden_size).max(axis=2)
        head = Head(self.classes, config.dropout, (4 * config.hidden_size,) * 2, name="head")
        return head(nn.LayerNorm(name="norm")(hidden.max(axis=1)), keys)


class CharCNNScorer(NetworkScorer):
    @classmethod
    def prepare(
        cls, config: CharCNNConfig, data: Dataset, workspace: Workspace
    ) -> tuple[Parts, Params]:
        texts = list(map(normalize_visible, data.query(data.rows(Split.TRAIN)).texts))
        # In Chinese, one character may be a word.
        alphabet = hide_rare(sorted(set("".join(texts))), in_enough_rows(texts))
        return {"words": training_words(data), "alphabet": alphabet}, {}

    def network(self) -> CharCNN:
        return CharCNN(self.config, len(self.features["alphabet"]), self.class_count)

    def reads(self, word: str) -> bool:
        return self.known_words().spells(word)

    def read(self, texts: list[str]) -> Inputs:
        """Numbers each text's characters. An unknown one gets a zero vector, as in the paper."""
        alphabet, length = Vocabulary(self.features["alphabet"]), self.config.max_length
        rows = (list(normalize_visible(text)[:length]) for text in texts)
        return Inputs(Ragged.of(map(alphabet.numbers, rows)))
