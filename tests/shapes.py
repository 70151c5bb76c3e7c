"""A type checker for jaxtyping that holds arrays to their annotated shapes and kinds of number.

General checkers also insist on JAX's array where NumPy's is passed, which JAX takes alike.
"""

import functools
import inspect
from typing import Any

from jaxtyping import AbstractArray


def checked(function):
    signature = inspect.signature(function)
    annotations = {name: own.annotation for name, own in signature.parameters.items()}
    shapes = {
        name: kind.dtype[Any, kind.dim_str]
        for name, kind in (annotations | {"return": signature.return_annotation}).items()
        if isinstance(kind, type) and issubclass(kind, AbstractArray)
    }

    def check(name, value):
        if name in shapes and not isinstance(value, shapes[name]):
            raise TypeError(f"{name} is not {shapes[name].__name__}")
        return value

    @functools.wraps(function)
    def wrapper(*arguments, **named):
        for name, value in signature.bind(*arguments, **named).arguments.items():
            check(name, value)
        return check("return", function(*arguments, **named))

    return wrapper if shapes else function
