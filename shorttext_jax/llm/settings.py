"""Which language model to ask, and where. Each field is a flag."""

import dataclasses
import urllib.parse

from shorttext_jax.util.errors import InputError
from shorttext_jax.util.settings import check_settings, setting

KEY_VARIABLE = "OPENAI_API_KEY"


@dataclasses.dataclass(frozen=True)
class LlmSettings:
    llm: str = setting("", "The language model's name on its server.")
    llm_url: str = setting(
        "",
        f"The server, such as http://localhost:11434/v1. A key is read from {KEY_VARIABLE}.",
    )
    llm_requests: int = setting(8, "How many requests run at once.", least=1)
    llm_timeout: float = setting(120.0, "Seconds to wait for an answer.", above=0)
    llm_tokens: int = setting(1024, "The most tokens in an answer, with any reasoning.", least=1)

    def __post_init__(self) -> None:
        check_settings(self)
        if not (self.llm.strip() and self.llm_url):
            raise InputError(
                "Name the language model with --llm, and its server with --llm_url. There is no"
                " default, since your texts are sent there."
            )
        try:
            parts = urllib.parse.urlsplit(self.llm_url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError("--llm_url must be an address such as http://localhost:11434/v1.")
        if parts.username or parts.password or parts.query:
            raise InputError(f"--llm_url takes no password or query. Put a key in {KEY_VARIABLE}.")

    @property
    def base_url(self) -> str:
        return self.llm_url.rstrip("/").removesuffix("/chat/completions")

    @property
    def host(self) -> str:
        return urllib.parse.urlsplit(self.llm_url).hostname or ""

    def announcement(self, what: str, tokens: float) -> str:
        rounded = float(f"{tokens:.2g}")
        return f"Sending {what}, about {rounded:,.0f} tokens, to {self.llm} at {self.base_url}."
