"""Fills in the HTML templates of this folder. Every value is escaped."""

import datetime
from typing import Any

import jinja2

from shorttext_jax.util.style import shared_style


def render(template: str, values: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    environment.filters["in_100"] = lambda share: f"{100 * share:.0f}"
    environment.filters["thousands"] = "{:,}".format
    common = {"style": shared_style(), "date": datetime.date.today().isoformat()}
    return environment.get_template(template).render(common | values)
