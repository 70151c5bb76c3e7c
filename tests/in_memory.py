"""A data set from lists, read as the estimators read theirs."""

import dataclasses

from shorttext_jax.data.assemble import assemble
from shorttext_jax.data.memory import table_of_columns


def dataset_from_columns(texts, labels, options, *, links=None, listed=None, **columns):
    table = table_of_columns(texts, labels, **columns)
    return assemble(table, dataclasses.replace(options, test_share=0), links, (), listed)
