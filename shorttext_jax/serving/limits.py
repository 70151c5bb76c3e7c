"""The limits on what a server accepts. Each field is a flag of `serve`."""

import dataclasses

from shorttext_jax.util.settings import check_settings, setting


@dataclasses.dataclass(frozen=True)
class Limits:
    max_bytes: int = setting(1_000_000, "A larger request gets 413.", least=1)
    max_texts: int = setting(1000, "A request with more texts gets 413.", least=1)
    max_requests: int = setting(256, "With this many unanswered, another gets 503.", least=1)
    max_waiting_texts: int = setting(4000, "With this many unlabelled, more get 503.", least=1)

    def __post_init__(self) -> None:
        check_settings(self)
