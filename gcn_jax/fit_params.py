"""Keeping a table of links whole under scikit-learn's cross-validation."""

import inspect
import traceback
from typing import Any


def unsliced(name: str, table: Any) -> Any:
    """Returns the argument `name` of `fit` as the user gave it, before any slicing.

    Cross-validation takes any argument with as many rows as X for one value a row, and passes on
    the fold's rows alone. An estimator cannot opt out, so the whole table is taken from the call.
    """
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name in ("_fit_and_score", "_fit_and_predict") and frame.f_back:
            call, sliced = frame.f_back.f_locals, frame.f_locals.get("fit_params") or {}
            keys = [k for k in sliced if sliced[k] is table and k.rpartition("__")[2] == name]
            for argument in (*call.get("args", ()), call.get("kwargs", {}).get("fit_params")):
                if keys and isinstance(argument, dict) and keys[0] in argument:
                    table = argument[keys[0]]
    return table
