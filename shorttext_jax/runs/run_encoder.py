"""Choosing a run's encoder, and fetching it at one revision before the run's folder is touched."""

import dataclasses

from shorttext_jax.data.dataset import Dataset, Split
from shorttext_jax.encoders import hub
from shorttext_jax.encoders.choice import CHOICES, choose_encoder
from shorttext_jax.experts.plan import wants_large_encoder
from shorttext_jax.models import MODELS
from shorttext_jax.runs.origin import Origin
from shorttext_jax.runs.record import Record
from shorttext_jax.training.config import ModelConfig
from shorttext_jax.training.workspace import Workspace
from shorttext_jax.util.errors import EncoderError


def chosen_encoder(
    config: ModelConfig, data: Dataset, origin: Origin | None, record: Record | None
) -> str:
    """Returns what `--encoder=auto` stands for. A continued model and a resumed run keep theirs."""
    if origin and origin.model.config.name == config.name:
        return origin.model.config.encoder
    if record and (recorded := record.settings.get("encoder")) in CHOICES:
        return recorded
    texts = data.query(data.rows(Split.TRAIN, Split.UNLABELLED)).texts
    listed = [
        f"{data.names.get(label, label)} {text}".replace("_", " ")
        for label, text in data.descriptions.items()
    ]
    listed += [text for synonyms in data.synonyms.values() for text in synonyms]
    return choose_encoder(texts or listed, large=wants_large_encoder(config, data))


def pinned_encoder(
    config: ModelConfig, origin: Origin | None, record: Record | None, workspace: Workspace
) -> tuple[ModelConfig, dict[str, str]]:
    """Puts the encoder in `workspace`. Returns the config with its revision, and its identity."""
    if origin and origin.has_encoder_for(config):
        workspace.encoder = origin.model.scorer.pretrained()
        return config, {}
    if config.encoder == "none" and not config.encoder_family:
        return config, {}
    resumes = record and record.settings.get("encoder") == config.encoder
    revision = (record.encoder or {}).get("revision") if record and resumes else None
    try:
        pinned = dataclasses.replace(config, encoder=hub.pin(config.encoder, revision))
        identity, fetch = hub.identity(pinned.encoder), MODELS[config.name].scorer().fetch
        key = "encoder", repr(pinned), *identity.values()
        workspace.encoder = workspace.remembered(key, lambda: fetch(pinned))
    except EncoderError as error:
        if not config.encoder_family:
            raise
        advice = f"needs --encoder to be the name or folder of {config.encoder_family}."
        raise EncoderError(error.args[0], f"{config.name} {advice}") from error
    return pinned, identity
