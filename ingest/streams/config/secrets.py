"""Secrets are named in the streams file and kept outside it."""

import os
from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, ValidationInfo, model_validator

from ingest.streams.config.tables import Table, Texts


class WithSecrets(Table):
    """A table with `secret_env` and `secret_file`. Either may list several, for a rotation."""

    secret_env: Texts = ()
    secret_file: Texts = ()
    _secrets: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="after")
    def _read_secrets(self, info: ValidationInfo) -> Self:
        self._secrets = (*map(from_variable, self.secret_env), *(from_file(name, info) for name in self.secret_file))
        sources = [(key, name) for key in ("secret_env", "secret_file") for name in getattr(self, key)]
        for (key, name), secret in zip(sources, self._secrets, strict=True):
            if "\n" in secret or "\r" in secret:
                raise ValueError(
                    f"{name} holds several lines, and a secret is one; "
                    f'keep each secret apart, and list them: {key} = ["{name}", "{name}_OLD"]'
                )
        return self


def from_variable(name: str) -> str:
    if not (secret := os.environ.get(name, "").strip()):
        raise ValueError(f"the environment variable {name} is not set; export it with the secret as its value")
    return secret


def from_file(name: str, info: ValidationInfo) -> str:
    assert info.context is not None
    path: Path = info.context["folder"] / name
    try:
        secret = path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise ValueError(f"the secret file {path} cannot be read ({error})") from None
    if not secret:
        raise ValueError(f"the secret file {path} is empty")
    return secret
