"""The [alerts] table: where notifications are sent."""

import os
import re
from email.utils import parseaddr
from typing import Self
from urllib.parse import SplitResult, urlsplit

from django.conf import settings
from pydantic import PrivateAttr, ValidationInfo, field_validator, model_validator

from ingest.streams.config import secrets
from ingest.streams.config.problems import Misfit
from ingest.streams.config.tables import Table, Texts, is_url

WEBHOOK, EMAIL = "webhook", "email"


class Paging(Table):
    url_env: str | None = None
    url_file: str | None = None
    email: Texts = ()
    email_from: str | None = None
    smtp_env: str | None = None
    smtp_file: str | None = None
    console_url: str | None = None
    _url: str = PrivateAttr("")
    _smtp: str = PrivateAttr("")

    @field_validator("email", "email_from")
    @classmethod
    def _addresses(cls, given: tuple[str, ...] | str) -> tuple[str, ...] | str:
        for text in [given] if isinstance(given, str) else given:
            if not text.isprintable() or text.count("@") != 1 or not re.fullmatch(r"\S+@\S+", parseaddr(text)[1]):
                raise ValueError('write one address, such as "oncall@example.com"; email also takes a list')
        return given

    @model_validator(mode="after")
    def _keys_fit_together(self, info: ValidationInfo) -> Self:
        self._url, self._smtp = self._secret("url", info), self._secret("smtp", info)
        if not self._url and not self.email:
            raise Misfit("url_env", "missing; name the variable that holds a webhook's URL, or give email")
        if self._url and not is_url(self._url):
            raise Misfit(
                "url_env" if self.url_env else "url_file", "it must hold a whole URL that starts with https://"
            )
        if self._smtp and not is_url(self._smtp, ("smtp", "smtps")):
            fix = "it must hold smtp://USER:PASSWORD@HOST:587 or smtps://…, with USER and PASSWORD URL-encoded"
            raise Misfit("smtp_env" if self.smtp_env else "smtp_file", fix)
        for key in ("email_from", "smtp_env", "smtp_file"):
            if getattr(self, key) and not self.email:
                raise Misfit(key, "it only has meaning beside email; remove it")
        if self.console_url and (not is_url(self.console_url) or re.search("[?#@]", self.console_url)):
            raise Misfit(
                "console_url", "write the address of the console's overview, such as https://inorder.example.com"
            )
        return self

    def _secret(self, key: str, info: ValidationInfo) -> str:
        variable, file = getattr(self, f"{key}_env"), getattr(self, f"{key}_file")
        if variable and file:
            raise Misfit(f"{key}_file", f"give either it or {key}_env")
        if variable and "://" in variable:
            raise Misfit(f"{key}_env", "write the name of a variable that holds the URL; the URL itself is a secret")
        return secrets.from_variable(variable) if variable else secrets.from_file(file, info) if file else ""

    @property
    def channels(self) -> list[str]:
        return [name for name, given in ((WEBHOOK, self._url), (EMAIL, self.email)) if given]

    @property
    def url(self) -> str:
        return self._url

    @property
    def smtp(self) -> SplitResult | None:
        return urlsplit(self._smtp) if self._smtp else None

    @property
    def console(self) -> str:
        """`serve` tells its processes where it listens."""
        public = (f"https://{name}" for name in getattr(settings, "INORDER_HOSTS", ()) if name[0] not in ".*")
        return (self.console_url or next(public, "") or os.environ.get("INORDER_SERVED_AT", "")).rstrip("/")
