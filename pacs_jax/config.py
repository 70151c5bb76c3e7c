"""PACS's settings. The defaults are the paper's, where it gives them."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from shorttext_jax.training.config import ModelConfig, SideInput, inherited
from shorttext_jax.util.errors import InputError
from shorttext_jax.util.settings import setting

if TYPE_CHECKING:
    from shorttext_jax.data.dataset import Dataset


@dataclasses.dataclass(frozen=True)
class PACSConfig(ModelConfig):
    name: ClassVar[str] = "pacs"
    structure = (*ModelConfig.structure, "dense_size", "activation", "decoder", "ablation")

    embedding_size: int = inherited("embedding_size", 300)
    encoder: str = setting(
        "none",
        "The name or folder of a BERT or, with PyTorch, a GPT-2, BART or XLNet, whose frozen last "
        "layer replaces Word2Vec.",
    )
    dense_size: int = setting(64, "Width of the prediction head's hidden layer.", least=1)
    activation: str = setting(
        "relu", "Activation of the dense layers.", choices=("relu", "tanh", "sigmoid")
    )
    batch_size: int = setting(64, "Rows in one update, over all devices.", least=1)
    max_length: int = setting(100, "Tokens read of a text, and of a context.", least=1)
    train_embedding: bool = setting(True, "Update the word vectors with the network.")
    context_loss: str = setting(
        "reverse_kl",
        "How the generated context is compared with the true one.",
        choices=("reverse_kl", "kl", "cross_entropy", "info_nce", "hinge"),
    )
    context_weight: float = setting(1.0, "α, the weight of the context loss.", least=0)
    context_words: int = setting(5000, "How many context words can be generated.", least=1)
    context_smoothing: float = setting(
        0.1, "Share of reverse_kl's target that is spread over all words.", above=0, below=1
    )
    context_negatives: int = setting(
        15, "Other rows' contexts that info_nce and hinge compare with.", least=1
    )
    unlabelled_context: bool = setting(True, "Take the context loss on unlabelled rows too.")
    contrastive_weight: float = setting(
        0.1, "β, the weight of the term with one negative from another class.", least=0
    )
    ablation: str = setting(
        "none",
        "A row of the paper's Table 7.",
        choices=("none", "no_self_attention", "no_bilstm", "no_context", "no_short_text"),
    )
    decoder: bool = setting(True, "Generate context. --nodecoder is half of no_context.")
    context_vectors: bool = setting(
        True, "Train word vectors on contexts too. --nocontext_vectors is the other half."
    )
    pipeline: bool = setting(False, "Train the generator first, then only the head.")
    generator_epochs: int = setting(5, "Epochs of the pipeline's first stage.", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.has_decoder and (self.pipeline or self.ablation == "no_short_text"):
            raise InputError(
                "--pipeline and --ablation=no_short_text need the decoder, "
                "which --nodecoder and --ablation=no_context remove."
            )
        if self.pipeline and not (self.context_weight or self.contrastive_weight):
            raise InputError("--pipeline needs --context_weight or --contrastive_weight above 0.")

    @property
    def has_decoder(self) -> bool:
        return self.decoder and self.ablation != "no_context"

    @property
    def has_context_vectors(self) -> bool:
        return self.context_vectors and self.ablation != "no_context" and self.encoder == "none"

    @property
    def uses(self) -> set[SideInput]:
        return {"context"} if self.has_decoder or self.has_context_vectors else set()

    def check(self, data: "Dataset") -> None:
        from shorttext_jax.text.corpus import has_training_context

        super().check(data)
        if self.pipeline and not has_training_context(data):
            raise InputError("--pipeline needs contexts, and no training row has one.")
