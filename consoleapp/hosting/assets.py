"""Under a host, the console serves its own styles and scripts, so that they need no collectstatic and no CDN."""

from pathlib import Path

import django_htmx
from django import template
from django.contrib.auth.decorators import login_not_required
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse
from django.utils.html import format_html
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe
from django.views.static import serve

from consoleapp.site_settings import ASSETS

_HTMX = "django_htmx/htmx-2.min.js"

# Replaces the tag libraries `static` and `django_htmx`.
register = template.Library()


@register.simple_tag
def static(path: str) -> str:
    return reverse("inorder-asset", args=[path])


@register.simple_tag
def htmx_script() -> str:
    return format_html('<script src="{}" defer></script>', static(_HTMX))


@login_not_required
@non_atomic_requests
@require_safe
@cache_control(no_cache=True)  # a name stays the same across upgrades, so a browser must ask
def asset(request: HttpRequest, path: str) -> HttpResponseBase:
    folder = Path(django_htmx.__file__).parent if path == _HTMX else ASSETS
    return serve(request, path, document_root=str(folder / "static"))
