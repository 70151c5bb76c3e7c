"""TensorFlow Datasets builders for the five publishers' layouts, from files already at hand."""

import hashlib
from collections.abc import Iterator
from typing import Any, ClassVar

from shorttext_jax.data import sources
from shorttext_jax.data.formats import ROLES
from shorttext_jax.data.load import read_data
from shorttext_jax.data.options import DataOptions
from shorttext_jax.data.tfds import tfds, without_cloud


class LayoutBuilder(tfds.core.GeneratorBasedBuilder):
    """Builds an example for each line of the files, in order. All layouts share their features."""

    VERSION = tfds.core.Version("1.0.0")
    FORMAT: ClassVar[str]

    def __init__(self, *, source: str, encoding: str = "utf-8", data_dir: Any = None) -> None:
        """Takes the examples from `source`, which is a file or a glob."""
        self._source, self._options = str(source), DataOptions(self.FORMAT, encoding)
        # TFDS would reuse stale data after the files change, so their content names the config.
        digest = hashlib.sha256(encoding.encode())
        for path in sources.find_files(self._source):
            with sources.reading(path), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        config = tfds.core.BuilderConfig(name=f"files_{digest.hexdigest()[:16]}")
        with without_cloud():
            super().__init__(config=config, data_dir=data_dir, file_format="array_record")

    def prepare(self) -> str:
        """Prepares the set unless that was done before, and returns its name for `--data`."""
        with without_cloud():
            self.download_and_prepare()
        return f"tfds:{self.name}/{self.builder_config.name}"

    def _info(self) -> tfds.core.DatasetInfo:
        names = ("id", "text", "context", "label", "label_path", "split")
        features = {name: tfds.features.Text() for name in names}
        features["neighbours"] = tfds.features.Sequence(tfds.features.Text())
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("text", "label"),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {"train": self._generate_examples(read_data(self._source, self._options, ROLES))}

    def _generate_examples(self, table: Any) -> Iterator[tuple[int, dict[str, Any]]]:
        rows = (row for batch in table.columns.to_batches() for row in batch.to_pylist())
        for key, row in enumerate(rows):
            lists = {role: cell["values"] for role, cell in row.items() if isinstance(cell, dict)}
            example = {role: row.get(role, "") for role in ("id", "text", "context", "split")}
            example["label"] = "|".join(lists["label"])
            example["label_path"] = " > ".join(lists.get("path", []))
            example["neighbours"] = list(filter(None, lists.get("neighbours", [])))
            yield key, example


class ShorttextHuffpost(LayoutBuilder):
    """The News Category Dataset: headline, short description and section."""

    FORMAT = "huffpost"


class ShorttextArxiv(LayoutBuilder):
    """arXiv papers: title, abstract and primary category."""

    FORMAT = "arxiv"


class ShorttextAmazonReviews(LayoutBuilder):
    """Amazon Customer Reviews: product title, review and department."""

    FORMAT = "amazon_reviews"


class ShorttextAmazonMeta(LayoutBuilder):
    """Amazon product metadata: title, category path and co-viewed products."""

    FORMAT = "amazon_meta"


class ShorttextRottenTomatoes(LayoutBuilder):
    """Rotten Tomatoes films: title, synopsis and genre."""

    FORMAT = "rotten_tomatoes"
