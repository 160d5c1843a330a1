"""Carries one message to the webhook or to the mail server."""

import asyncio
import html
import smtplib
from typing import Any
from urllib.parse import unquote

from django.core import mail

from ingest.alerts.messages import Message
from ingest.destinations.transports import proxies
from ingest.streams.config.alerts import WEBHOOK, Paging
from ingest.values import safe_errors

_TIMEOUT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def send(paging: Paging, channel: str, message: Message) -> str | None:
    """Gives what went wrong, in words that hold no part of a URL or password."""
    import aiohttp  # only now: it is slow to load

    try:
        return asyncio.run(_post(paging.url, message)) if channel == WEBHOOK else _mail(paging, message)
    except TimeoutError:
        return f"no answer within {_TIMEOUT_SECONDS}s"
    except smtplib.SMTPResponseException as error:
        return f"the mail server answered {error.smtp_code} ({type(error).__name__})"
    except proxies.BadProxy as error:
        return str(error)
    except aiohttp.ClientHttpProxyError as error:
        return f"the proxy answered HTTP {error.status}"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return safe_errors.describe(error)


async def _post(url: str, message: Message) -> str | None:
    import aiohttp  # only now: it is slow to load

    # Slack reads <…> as a mention or a link, and * and _ as style.
    body = {"text": html.escape(message.text, quote=False), "mrkdwn": False, "alerts": message.changes}
    async with (
        aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS), headers={"User-Agent": "Inorder"}
        ) as web,
        web.post(url, json=body, allow_redirects=False, **proxies.request_options(url, {})) as answer,
    ):
        return None if answer.status // 100 == 2 else f"the webhook answered HTTP {answer.status}"


def _mail(paging: Paging, message: Message) -> str | None:
    server: dict[str, Any] = {}
    if smtp := paging.smtp:
        wrapped = smtp.scheme == "smtps"
        server = {
            "backend": "django.core.mail.backends.smtp.EmailBackend",
            "host": smtp.hostname,
            "port": smtp.port or (465 if wrapped else 587),
            "username": unquote(smtp.username or ""),
            "password": unquote(smtp.password or ""),
            "use_ssl": wrapped,
            "use_tls": not wrapped and smtp.hostname not in _LOOPBACK,
        }
    connection = mail.get_connection(timeout=_TIMEOUT_SECONDS, **server)
    sender = paging.email_from or paging.email[0]
    mail.send_mail(message.subject, message.text, sender, paging.email, connection=connection)
    return None
