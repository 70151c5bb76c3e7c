"""Runs the shipped studies at a size that two cores can bear, and puts their tables in the docs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Bench
from shorttext_jax.util.files import write_text

_PAGE = Path(__file__).parents[1] / "docs/reproduction.md"
_TABLE = re.compile(r"(<!-- ([\w/]+) -->\n).*?(<!-- end -->)", re.DOTALL)

_SMALL = "--embedding_size=100 --hidden_size=64"
_SWEEP = f"{_SMALL} --sample_rows=6000 --top_classes=0"
_NETWORKS = "--only=tmn,stcka,bert_st,bert_stac,xlnet_st,xlnet_stac,pacs"
_GRAPH_MODELS = (
    "tfidf_lr,cnn_rand,cnn_non_static,char_cnn,lstm,bilstm,fasttext,graph_cnn,text_gcn,swem,gr_gcn"
)
_ON_CONTEXT = "pacs,without context,context in the word vectors alone"
_FEWER_VALUES = """
    --case='dropout: --vary=dropout=0.1,0.3,0.5'
    --case='embedding size: --vary=embedding_size=30,100,300'
    --case='dense size: --vary=dense_size=32,64,128'
    --case='text length: --vary=max_length=10,100'
"""
# Each study's data sets, and what is changed in its flag file. A long one is run in parts.
_STUDIES = {
    "pacs_comparison/huffpost": ("huffpost", f"{_NETWORKS} --top_classes=0"),
    "pacs_comparison/huffpost_largest": ("huffpost", f"{_NETWORKS} --vary=top_classes=3,10"),
    "pacs_comparison/rotten_tomatoes": ("rotten_tomatoes", _NETWORKS),
    "pacs_comparison/lda": ("huffpost rotten_tomatoes", "--only=lda"),
    "pacs_ablation/context": ("huffpost", f"--only='{_ON_CONTEXT}'"),
    "pacs_ablation/all": ("huffpost", _SWEEP),
    "pacs_inspection": ("huffpost", _SWEEP),
    "pacs_rows": ("huffpost", f"{_SWEEP} --vary=sample_rows=1500,3000,6000"),
    "pacs_losses": ("huffpost", _SWEEP),
    "pacs_embeddings": ("huffpost", _SWEEP),
    "pacs_sensitivity": ("huffpost", f"{_SWEEP} {_FEWER_VALUES}"),
    "pacs_folds": ("rotten_tomatoes", f"{_SMALL} --sample_rows=800 --folds=3 --only=lda,pacs"),
    "context_gain": ("huffpost", ""),
    "gr_gcn_ablation": ("toys beauty", ""),
    "gr_gcn_noise": ("toys", ""),
    "gr_gcn_regularizer": ("toys", ""),
    "gr_gcn_labels": ("toys", "--only=gr_gcn,swem,tfidf_lr --vary=labelled_share=0.2,0.5,1"),
    "gr_gcn_comparison": ("toys beauty", f"--only={_GRAPH_MODELS}"),
}


def main() -> None:
    bench = Bench.from_command_line("reproduction", __doc__)
    for name, (sets, changes) in _STUDIES.items():
        if re.search(bench.only, name):
            flags = [
                f"--flagfile=launch/flags/studies/{name.partition('/')[0]}.flags",
                "--vary=data=" + ",".join(str(bench.data / found) for found in sets.split()),
                f"--workdir={bench.folder / name}",
                f"--store={bench.folder}",
                *shlex.split(changes),
            ]
            # Status 1 says that a cell is missing, and so does its table.
            if subprocess.call([sys.executable, "-m", "launch.study", *flags]) not in (0, 1):
                raise SystemExit(f"{name} could not run.")

    def filled(match: re.Match[str]) -> str:
        path = bench.folder / f"{match[2]}.md"
        return match[1] + path.read_text(encoding="utf-8") + match[3] if path.exists() else match[0]

    write_text(_PAGE, _TABLE.sub(filled, _PAGE.read_text(encoding="utf-8")))


if __name__ == "__main__":
    main()
