"""Imports go one way, and light uses stay light."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = (
    "models util data text evaluation layers training encoders experts inference discovery runs"
)
UPPER = "estimators estimator baselines student serving llm labelling functions"
LAYERS = [f"shorttext_jax.{name}" for name in f"{SHARED} {UPPER}".split()]
LAYERS += ["pacs_jax", "gcn_jax", "launch"]


def imports():
    """Each module's imports of the project's modules, wherever in it they stand."""
    packages = "shorttext_jax", "pacs_jax", "gcn_jax", "launch"
    paths = [path for name in packages for path in (ROOT / name).rglob("[!_]*.py")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in paths}
    for module, path in modules.items():
        found = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                found |= {node.module, *(f"{node.module}.{name.name}" for name in node.names)}
            elif isinstance(node, ast.Import):
                found |= {name.name for name in node.names}
        yield module, found & modules.keys()


def layer(module):
    (number,) = [n for n, name in enumerate(LAYERS) if f"{module}.".startswith(f"{name}.")]
    return number


def test_a_layer_imports_only_those_before_it():
    pairs = [(module, other) for module, others in imports() for other in others]
    assert len(pairs) > 500
    assert [pair for pair in pairs if layer(pair[1]) > layer(pair[0])] == []


def test_no_modules_import_each_other():
    graphlib.TopologicalSorter(dict(imports())).prepare()


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "from pacs_jax import PACS, kl_loss; from gcn_jax import GCN, output_graph_penalty",
            "sklearn matplotlib shorttext_jax.data.readers python_calamine",
        ),
        (
            "from launch.predict import COMMAND; "
            "COMMAND.main(['--workdir=tests/saved/format_3/student', '--output=-', "
            "'--data=tests/saved_runs/rows.csv'])",
            "jax sklearn pandas pyarrow.parquet onnxruntime python_calamine openpyxl matplotlib",
        ),
        (
            "from launch.predict import COMMAND; "
            "COMMAND.main(['--workdir=tests/saved/format_3/student_with_encoder', '--output=-', "
            "'--data=tests/saved_runs/rows.csv'])",
            "jax flax sklearn pandas onnx huggingface_hub transformers shorttext_jax.data.assemble",
        ),
        (
            "from launch.predict import COMMAND; "
            "COMMAND.main(['--workdir=tests/saved/format_4/pacs_plus', '--output=-', "
            "'--data=tests/saved/rows_with_columns.csv'])",
            "jax flax optax sklearn pandas huggingface_hub shorttext_jax.experts.fitting",
        ),
    ],
    ids=["the papers' modules", "a student", "a student with an encoder", "the default model"],
)
def test_what_is_not_loaded(code, unwanted, spawn):
    check = f"import sys; print([name for name in {unwanted.split()} if name in sys.modules])"
    output = spawn("-c", f"{code}; {check}").communicate()[0]
    assert (output.splitlines()[-1], "error" in output) == ("[]", False)
