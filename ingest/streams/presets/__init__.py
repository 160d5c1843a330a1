"""What Inorder knows about particular senders, a module each. A user's own preset is found as `module:name`."""

from pkgutil import resolve_name

from ingest.streams.presets.preset import Derived, Document, Origin, Preset, Ties, at, joined, lookup
from ingest.streams.signatures import BodySignature, StandardWebhooks, TimedSignature

__all__ = [
    "BodySignature",
    "Derived",
    "Document",
    "Origin",
    "Preset",
    "StandardWebhooks",
    "Ties",
    "TimedSignature",
    "at",
    "find",
    "joined",
    "lookup",
]

BUILT_IN = ("stripe", "github", "shopify", "paddle", "cloudevents")


def find(name: str) -> Preset:
    if name not in BUILT_IN and ":" not in name:
        raise ValueError(f'it must be {", ".join(BUILT_IN)}, or "module:name" for one of your own')
    try:
        found = resolve_name(f"{__name__}.{name}:PRESET" if name in BUILT_IN else name)
    except Exception as error:
        raise ValueError(
            f"it cannot be imported ({type(error).__name__}: {error}); "
            "the module must lie beside the streams file or be installed"
        ) from error
    if not isinstance(found, Preset):
        raise ValueError(f"it is not a {__name__}.Preset")
    return found
