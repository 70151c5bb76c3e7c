"""The JSON of the server's requests and responses."""

from typing import Annotated, Any

import pyarrow as pa
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from shorttext_jax.data import cells
from shorttext_jax.data.columns import listing
from shorttext_jax.data.dataset import LinkTables, Query
from shorttext_jax.data.links import read_links
from shorttext_jax.data.memory import as_texts
from shorttext_jax.data.options import DataOptions
from shorttext_jax.inference.classifier import Classifier
from shorttext_jax.util.errors import InputError


def _unicode(value: Any) -> Any:
    try:
        str(value).encode()
    except UnicodeError:
        raise ValueError("it holds half of a surrogate pair, which is no text") from None
    return value


Text = Annotated[str, AfterValidator(_unicode)]
Id = Annotated[str | int, AfterValidator(_unicode)]
Cell = Annotated[str | int | float | bool | None, AfterValidator(_unicode)]
Weight = Annotated[float, Field(ge=0, le=cells.MAX_WEIGHT)]
Share = Annotated[float, Field(ge=0, le=1)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Edge(_Strict):
    source: Id
    target: Id
    weight: Weight = 1.0


class Interaction(_Strict):
    id: Id
    item: Id
    count: Weight = 1.0


class _Linked(_Strict):
    edges: list[Edge] = Field([], description="For a graph model: edges between ids, old or new.")
    interactions: list[Interaction] = Field([], description="For a graph model: a log of items.")

    def _query(
        self,
        model: Classifier,
        texts: list[str],
        ids: list[Any] | None,
        columns: dict[str, list[Any]],
    ) -> Query:
        wanted = model.options.listed("feature_columns")
        if set(columns) != set(wanted):
            have = f"{listing(wanted)}, whose cells may be null" if wanted else "no feature columns"
            raise InputError(f"columns: the model reads {have}.")
        for name, values in {"ids": ids, **{f"columns.{k}": v for k, v in columns.items()}}.items():
            if values is not None and len(values) != len(texts):
                raise InputError(f"{name}: there are {len(values):,} for {len(texts):,} texts.")
        return Query(
            as_texts(texts, "texts"),
            None if ids is None else _cells("ids", ids),
            self._links(model, ids),
            {name: _cells(f"columns.{name}", columns[name]) for name in wanted},
        )

    def _links(self, model: Classifier, ids: list[Any] | None) -> LinkTables | None:
        if not (self.edges or self.interactions):
            return None
        field = "edges" if self.edges else "interactions"
        if "graph" not in model.config.uses:
            raise InputError(f"{field}: this model uses no graph.")
        if ids is None:
            raise InputError(f"{field} join ids, and the request gives its texts none.")
        tables = [
            pa.Table.from_pylist([{k: str(v) for k, v in link} for link in links])
            if links
            else None
            for links in (self.edges, self.interactions)
        ]
        return read_links(tables[0], tables[1], DataOptions())


class PredictRequest(_Linked):
    """Asks for the labels of some texts. An option that is left out takes the server's default."""

    texts: list[Text]
    ids: list[Id] | None = Field(None, description="One for each text.")
    columns: dict[str, list[Cell]] = Field(
        {}, description="By feature column, a cell for each text."
    )
    top_k: int = Field(1, ge=1, description="Adds label_2, probability_2 and so on.")
    threshold: Share | None = Field(None, description="Below it, label is null. See best_guess.")
    target_precision: Share | None = Field(None, description="Chooses the threshold.")
    back_off: bool = Field(False, description="A doubtful text gets a node above its class.")

    def query(self, model: Classifier) -> Query:
        return self._query(model, self.texts, self.ids, self.columns)


class ExplainRequest(_Linked):
    text: Text
    id: Id | None = None
    columns: dict[str, Cell] = Field({}, description="The cell of each feature column.")

    def query(self, model: Classifier) -> Query:
        columns = {name: [cell] for name, cell in self.columns.items()}
        return self._query(model, [self.text], None if self.id is None else [self.id], columns)


class Prediction(BaseModel):
    """Gives one text's label, with its `id` if it has one, and `label_2` and so on for `top_k`.

    A model that gives several labels a row has lists for `label` and `probability`.
    """

    model_config = ConfigDict(extra="allow")

    label: str | list[str] | None
    probability: float | list[float]
    best_guess: str | None = Field(None, description="With a threshold: the likeliest class.")


class PredictAnswer(BaseModel):
    predictions: list[Prediction]
    warnings: list[str] = Field([], description="Tells of any links that were left out.")


class ExplainAnswer(BaseModel):
    """Gives the likeliest class as `label`, whatever the threshold, and the reasons for it."""

    label: str
    name: str | None = Field(None, description="The class's readable name, if it has one.")
    probability: float
    given: bool = Field(description="False if the text has none of several labels.")
    understood: bool = Field(description="False if the model knows no word of the text.")
    prediction: Prediction = Field(description="What /predict gives, with the server's defaults.")
    threshold: float | None = Field(description="What a label's probability must reach there.")
    classes: list[dict[str, str | float]] = Field(description="The likeliest, with probabilities.")
    words: list[dict[str, str | float]] = Field(description="Effects on the label's log-odds.")
    columns: list[dict[str, str | float]]
    context: list[str]
    neighbours: list[dict[str, str | float]]
    warnings: list[str] = Field(description="Tells of any input that the model could not use.")


class FailedLoad(BaseModel):
    error: str
    at: str


class Health(BaseModel):
    status: str
    run: str = Field(description="The name of the folder that the model came from.")
    model: str
    checksum: str = Field(description="The arrays_sha256 of its model.json.")
    loaded_at: str
    classes: int
    feature_columns: list[str]
    graph: bool
    failed_load: FailedLoad | None = Field(description="Why the folder's newer model is not used.")


class Problem(BaseModel):
    detail: str


def _cells(field: str, values: list[Any]) -> list[str]:
    try:
        return cells.anything(values).to_pylist()
    except cells.CellError as error:
        raise InputError(f"{field}.{error.index} {error}.") from None
