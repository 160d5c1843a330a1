"""A handler destination's keys, and what the console says of it."""

from typing import Any

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer

from ingest.streams.config.destination import DestinationPolicy
from ingest.streams.config.tables import check_function
from ingest.values.delivery import DeliveryOutcome as Outcome


class HandlerPolicy(DestinationPolicy):
    transport = "ingest.destinations.transports.handler.transport:HandlerTransport"
    chosen_by = ("handler",)
    example = 'handler = "module:function"'
    advice = {
        Outcome.VALIDATION_FAILED: "The same message would be rejected again, so it is not retried. "
        "Fix what the error names.",
        Outcome.TIMEOUT: "The handler was stopped, and its database writes were rolled back. "
        "Make it faster, or raise the destination's timeout.",
        Outcome.HANDLER_ERROR: "Its database writes were rolled back. Fix the cause of the error. "
        "Changed code needs a restart of Inorder.",
    }

    handler: str
    # Each call in flight is a process.
    concurrency: int = Field(4, ge=1, le=1000)

    @field_validator("handler")
    @classmethod
    def _importable(cls, name: str) -> str:
        return check_function(name, "def handle(message)")

    @model_serializer(mode="wrap")
    def _as_stored(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Stored policies have these keys too, and their digests depend on them."""
        blank: dict[str, Any] = dict.fromkeys(("url", "url_env", "url_file"))
        return {**blank, "secret_env": [], "secret_file": [], "headers_env": {}, "headers_file": {}, **dump(self)}

    @property
    def target(self) -> str:
        return self.handler

    @property
    def why_untestable(self) -> str:
        return "A handler would write the test message to the database, so only a URL can be tested."
