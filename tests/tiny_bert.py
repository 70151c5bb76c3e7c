"""A random BERT in Hugging Face's layout, and the topics whose words it knows."""

import json

import numpy as np
import safetensors.numpy
import scipy.linalg

TOPICS = {
    "food": "bread cheese soup recipe kitchen baking dinner spice",
    "space": "rocket orbit planet comet lunar galaxy launch probe",
    "sport": "match goal league coach stadium striker season referee",
}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "toy", "car", "##s", "cafe"]
WORDS += " ".join(TOPICS.values()).split()
WIDTH, POSITIONS = 16, 20
CONFIG = {
    "model_type": "bert",
    "vocab_size": len(WORDS),
    "hidden_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "max_position_embeddings": POSITIONS,
}


def random_weights():
    shapes = {"embeddings.LayerNorm": (WIDTH,)}
    for index in range(2):
        layer = {
            "attention.self.query": (WIDTH, WIDTH),
            "attention.self.key": (WIDTH, WIDTH),
            "attention.self.value": (WIDTH, WIDTH),
            "attention.output.dense": (WIDTH, WIDTH),
            "attention.output.LayerNorm": (WIDTH,),
            "intermediate.dense": (24, WIDTH),
            "output.dense": (WIDTH, 24),
            "output.LayerNorm": (WIDTH,),
        }
        shapes |= {f"encoder.layer.{index}.{name}": shape for name, shape in layer.items()}
    rng = np.random.default_rng(0)
    weights = {}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = rng.normal("LayerNorm" in name, 0.3, shape)
        weights[f"{name}.bias"] = rng.normal(0, 0.3, shape[0])
    for name, rows in {"word": len(WORDS), "position": POSITIONS, "token_type": 2}.items():
        weights[f"embeddings.{name}_embeddings.weight"] = rng.normal(size=(rows, WIDTH))
    # As after pretraining, the words of a topic lie close together.
    weights["embeddings.word_embeddings.weight"][-24:] += 3 * rng.normal(size=(3, WIDTH)).repeat(
        8, 0
    )
    return {name: array.astype(np.float32) for name, array in weights.items()}


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def write_model(folder):
    write_json(folder / "config.json", CONFIG)
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    safetensors.numpy.save_file(random_weights(), folder / "model.safetensors")
    return folder


def write_topical_model(folder):
    """Its layers change nothing, and each topic's words have a direction of their own."""
    weights = {
        name: 0 * own + ("LayerNorm.weight" in name) for name, own in random_weights().items()
    }
    words = 0.1 * np.random.default_rng(0).normal(size=(len(WORDS), WIDTH))
    directions = scipy.linalg.hadamard(WIDTH)[1:]
    words[:10] += directions[3:13]
    words[10:] += directions[:3].repeat(8, axis=0)
    weights["embeddings.word_embeddings.weight"] = words.astype(np.float32)
    safetensors.numpy.save_file(weights, write_model(folder) / "model.safetensors")
    return folder
