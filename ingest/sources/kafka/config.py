"""A stream's `kafka` table: the topic that it reads, and how its consumer is set up."""

import json
import re
from typing import Annotated, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from ingest.streams.config.secrets import from_file, from_variable
from ingest.streams.config.tables import Table, Texts

_AFTER_THE_STORE = "Inorder commits an offset itself, once the message is stored"
# Each with its value and the reason why no other will do.
_FIXED = {
    "enable.auto.commit": ("false", _AFTER_THE_STORE),
    "enable.auto.offset.store": ("false", _AFTER_THE_STORE),
    "auto.offset.reset": ("earliest", "messages would be skipped; to start later, set the group's offsets in Kafka"),
}
_REFUSED = {
    "auto.commit.enable": _AFTER_THE_STORE,
    "offset.store.method": _AFTER_THE_STORE,
    "bootstrap.servers": "the brokers are named by kafka.brokers",
    "metadata.broker.list": "the brokers are named by kafka.brokers",
    "group.id": "the group is named by kafka.group",
}
_DEFAULTS = {
    "client.id": "inorder",
    # The most that librdkafka allows. A message past this limit would block its partition.
    "receive.message.max.bytes": str(2**31 - 1),
    # A question about lag waits behind the fetch on the same connection.
    "fetch.wait.max.ms": "200",
}
# A dead consumer's partitions move after this long. Under the newer group protocol the broker decides.
_CLASSIC_DEFAULTS = {"session.timeout.ms": "15000"}


class KafkaConfig(Table):
    brokers: Annotated[Texts, Field(min_length=1)]
    topic: str
    group: str = Field(min_length=1)
    options_env: Texts = ()
    options_file: Texts = ()
    _options: dict[str, str] = PrivateAttr(default_factory=dict)

    @field_validator("brokers")
    @classmethod
    def _each_broker_alone(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        brokers = tuple(broker.strip() for text in texts for broker in text.split(","))
        if not all(re.fullmatch(r"[^\s@]+", broker) for broker in brokers):
            raise ValueError('write each as "host:9092"; a user and password belong in the options')
        return brokers

    @field_validator("topic")
    @classmethod
    def _one_topic(cls, topic: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
            raise ValueError("name one topic, in letters, digits, dots, - and _")
        return topic

    @model_validator(mode="after")
    def _read_options(self, info: ValidationInfo) -> Self:
        texts = [(name, from_variable(name)) for name in self.options_env]
        for source, text in texts + [(name, from_file(name, info)) for name in self.options_file]:
            for name, value in _parse(source, text).items():
                if reason := _objection(name, value):
                    raise ValueError(f"remove {name} from {source}: {reason}")
                self._options[name] = value
        return self

    def client_options(self) -> dict[str, str]:
        """All but the brokers. They may hold secrets."""
        classic = _CLASSIC_DEFAULTS if self._options.get("group.protocol", "classic") == "classic" else {}
        fixed = {name: value for name, (value, _) in _FIXED.items()}
        return _DEFAULTS | classic | self._options | fixed | {"group.id": self.group}


def _objection(name: str, value: str) -> str | None:
    # librdkafka also takes a topic's options with this prefix.
    name = name.removeprefix("topic.")
    if name in _FIXED and value.lower() != _FIXED[name][0]:
        return _FIXED[name][1]
    return _REFUSED.get(name)


def _parse(source: str, text: str) -> dict[str, str]:
    """An error never quotes the text, which holds passwords."""
    if text.startswith("{"):
        try:
            found = json.loads(text)
        except json.JSONDecodeError as error:
            raise ValueError(f"{source} is not valid JSON: {error}") from None
        return {name: value if isinstance(value, str) else json.dumps(value) for name, value in found.items()}
    options = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if match := re.fullmatch(r"([\w.]+)\s*=\s*(.*)", line):
            options[match[1]] = match[2]
        elif line and not line.startswith("#"):
            raise ValueError(f"line {number} of {source} is not name=value; write one option a line, or a JSON object")
    return options
