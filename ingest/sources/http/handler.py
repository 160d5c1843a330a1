"""`POST /in/<stream>` on Inorder's own web server. Small requests are read on the event loop and share a commit."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ingest.db import outages
from ingest.inbox.accept import store
from ingest.inbox.group_commit import Committer
from ingest.sources.http import requests
from ingest.sources.http.exchange import Exchange
from ingest.sources.http.requests import Answer
from ingest.sources.http.uploads import Crowded, Upload
from ingest.values import safe_errors
from ingest.values.bodies import GZIP, MAX_BYTES

logger = logging.getLogger(__name__)

T = TypeVar("T")

PREFIX = "/in/"
# Reading more than this would keep the loop from other requests.
_SMALL_BYTES = 64 << 10
_committer = Committer()
_committer.start()


async def handle(exchange: Exchange) -> None:
    # As under WSGI, an underscore counts as a dash. But only the server has checked the body's real length.
    headers = {name.replace("_", "-"): value for name, value in exchange.headers.items() if name != "content_length"}
    target = f"{exchange.raw_path}?{exchange.query}" if exchange.query else exchange.raw_path
    try:
        answer = await _answer(requests.Request(exchange.path.removeprefix(PREFIX), headers, target), exchange)
    except Crowded as error:
        answer = requests.to_crowding(error)
    except Exception as error:
        answer = _to_failure(error)
    await exchange.respond(*answer)


async def _answer(request: requests.Request, exchange: Exchange) -> Answer:
    with Upload() as upload:
        try:
            if exchange.method != "POST":
                return request.answer_other_method(exchange.method)
            admitted = request.admit()
            await upload.fill(exchange.receive, MAX_BYTES)
            if upload.size <= _SMALL_BYTES and not (body := upload.file.read()).startswith(GZIP):
                return await _take_small(admitted, body)
            upload.file.seek(0)
            return await _in_thread(lambda: admitted.take(upload.file.read()))
        except requests.REFUSALS as error:
            return await _in_thread(partial(request.refuse, error))


async def _take_small(admitted: requests.Admitted, body: bytes) -> Answer:
    if answer := admitted.verify(body):
        return answer
    if admitted.policy.max_backlog:
        await _in_thread(admitted.check_backlog)
    arrivals = admitted.read(body)
    if not await _committer.store(admitted.policy, arrivals):
        await _in_thread(lambda: store(admitted.policy, arrivals))
    return requests.acknowledge(admitted.policy, arrivals)


async def _in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(None, outages.sound_connection()(work))


def _to_failure(error: Exception) -> Answer:
    if outages.is_away(error):
        return requests.unavailable(safe_errors.describe(error))
    # The server would log the message, which can quote a payload.
    safe_errors.log(logger, "A request could not be stored", error)
    return requests.problem(500, "server_error", "Inorder failed. Send the request again.")
