"""PACS's joint loss (Algorithm 1), and which weights it trains."""

from flax import traverse_util
from jaxtyping import Array

from pacs_jax import losses
from pacs_jax.config import PACSConfig
from pacs_jax.model import PACS, PACSOutput
from shorttext_jax.layers.dropout import row_keys
from shorttext_jax.text.vocabulary import PADDING
from shorttext_jax.training.labels import class_loss
from shorttext_jax.training.task import Batch, Loss, Params, Term

TABLE = "embedding/embedding"


def joint_loss(network: PACS, config: PACSConfig, multi_label: bool) -> Loss:
    """Returns a loss function with a term for each kind of target in the batch.

    It takes parameters as a flat dict, named by their paths.
    """

    def loss(trained: Params, frozen: Params, batch: Batch, key: Array) -> dict[str, Term]:
        output = forward(network, trained | frozen, batch, row_keys(key, batch["row"]))
        terms = {}
        if "labels" in batch:
            row_losses = class_loss(output.logits, batch["labels"], multi_label)  # Eq. 12
            labelled = batch["mask"] & batch.get("labelled", True)
            terms["class"] = Term.over(batch["weight"] * row_losses, labelled)
        if "context" in batch:
            mask = batch["mask"] & losses.has_context(batch["context"])
            terms["context"] = Term.over(_context_loss(config, output, batch), mask)
        if "other_class" in batch:
            assert output.context_logits is not None
            negative = batch["other_class"]
            row_losses = losses.info_nce_loss(output.context_logits, batch["context"], negative)
            terms["contrastive"] = Term.over(row_losses, mask & losses.has_context(negative[:, 0]))
        return terms

    return loss


def forward(
    network: PACS, params: Params, batch: Batch, dropout_keys: Array | None = None
) -> PACSOutput:
    if TABLE in params:  # The table may have been cut down to the batch's words.
        network = network.clone(vocabulary_size=len(params[TABLE]))
    nested = {"params": traverse_util.unflatten_dict(params, sep="/")}
    inputs = batch["tokens"], dropout_keys, batch.get("vectors")
    return network.apply(nested, *inputs)  # type: ignore[return-value]


def frozen_modules(config: PACSConfig) -> set[str]:
    """Returns the layers that do not train. Table 7 ablates a layer by freezing it."""
    ablated = {"no_self_attention": {"attention"}, "no_bilstm": {"lstm"}}.get(
        config.ablation, set()
    )
    return ablated if config.train_embedding else ablated | {"embedding"}


def _context_loss(config: PACSConfig, output: PACSOutput, batch: Batch) -> Array:
    logits, context = output.context_logits, batch["context"]
    assert logits is not None and output.step_logits is not None
    match config.context_loss:
        case "reverse_kl":
            return losses.reverse_kl_loss(logits, context, config.context_smoothing)
        case "kl":
            return losses.kl_loss(logits, context)
        case "cross_entropy":
            mask = batch["tokens"] != PADDING
            return losses.token_cross_entropy_loss(output.step_logits, mask, context)
        case "info_nce":
            return losses.info_nce_loss(logits, context, batch["negatives"])
        case _:
            return losses.hinge_loss(logits, context, batch["negatives"])
