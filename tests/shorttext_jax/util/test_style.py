import itertools
import re

import numpy as np
import pytest

from shorttext_jax.util.style import shared_style


def luminance(colour):
    """WCAG's relative luminance of six hexadecimal digits."""
    shares = np.array(list(bytes.fromhex(colour))) / 255
    linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("scheme", [0, 1], ids=["light", "dark"])
def test_text_can_be_read_on_every_ground(scheme):
    rules = shared_style().split("prefers-color-scheme: dark")[scheme]
    colours = dict(re.findall(r"--([a-z-]+): #(\w{6})", rules))
    inks = "text", "muted", "accent", "good", "warning", "error"
    grounds = "page", "panel", "accent-fill", "good-fill", "warning-fill", "error-fill"
    for pair in [*itertools.product(inks, grounds), ("on-accent", "accent")]:
        darker, lighter = sorted(luminance(colours[name]) for name in pair)
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair
