"""Each baseline's settings for a run of seconds."""

from tests.tiny_bert import WORDS

_NETWORK = {"embedding_size": 12, "hidden_size": 8, "learning_rate": 0.02, "dropout": 0.1}
_NETWORK |= {"epochs": 3, "batch_size": 16, "max_length": 16}
_FULL_BATCH = {"embedding_size": 12, "hidden_size": 8, "epochs": 30, "learning_rate": 0.1}
_OWN = {
    "lda": {"topics": 6, "dense_size": 8},
    "tmn": {"topics": 4, "dense_size": 8},
    "stcka": {"dense_size": 8},
    "char_cnn": {"epochs": 8, "hidden_size": 24, "max_length": 27, "learning_rate": 0.005},
    "swem_gr_out": {"label_threshold": -1.0},
}


def small_settings(name, bert, scratch):
    if name == "tfidf_lr":
        return {}
    if name in ("text_gcn", "gr_gcn_inp"):
        return _FULL_BATCH
    if name.startswith("bert"):
        return _NETWORK | {"encoder": bert, "learning_rate": 0.003, "dense_size": 8}
    if name.startswith("xlnet"):
        encoder = _random_xlnet(bert, scratch)
        return _NETWORK | {"encoder": encoder, "learning_rate": 0.005, "epochs": 8, "batch_size": 4}
    return _NETWORK | _OWN.get(name, {})


def _random_xlnet(bert, folder):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 8, "initializer_range": 0.3}
    model = transformers.XLNetModel(transformers.XLNetConfig(vocab_size=len(WORDS), **sizes))
    for saved in (model, transformers.AutoTokenizer.from_pretrained(bert)):
        saved.save_pretrained(folder)
    return str(folder)
