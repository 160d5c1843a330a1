"""Addresses that `reverse` alone does not give."""

from django.urls import reverse


def aggregate_url(stream: str, id: str, page: str = "aggregate") -> str:
    """Of its own page, or of another that is about it."""
    return reverse(f"console:{page}", args=[stream], query={"id": id})
