"""The style that every page and report shares."""

from importlib import resources


def shared_style() -> str:
    """Returns the text of `style.css`, for a page to put inside its `<style>` element."""
    return resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
