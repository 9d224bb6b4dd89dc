"""A proxy in front of the real API, which can lose, cut, refuse and rewrite what passes."""

from collections import defaultdict, deque
from dataclasses import replace

import pytest

import hubtune
from tests.api.service import TOKEN
from tests.support.web import Reply, WebServer

BAD_GATEWAY = Reply(502, b"<h1>Bad Gateway</h1>")


def lose(reply):
    return BAD_GATEWAY


def cut_after(count):
    return lambda reply: replace(reply, cut_after=count)


class Relay(WebServer):
    def __init__(self, service):
        super().__init__()
        self._http = service.anonymous
        self._mishaps = defaultdict(deque)
        self.rewrite = lambda reply: reply
        self.largest_body = float("inf")
        self.client = hubtune.Client(self.url, TOKEN)

    def spoil(self, path, *mishaps):
        """Each changes one of the API's next replies for `path`."""
        self._mishaps[path].extend(mishaps)

    def answer(self, seen):
        self.requests.append(seen)
        if len(seen.body) > self.largest_body:
            return Reply(413, b"<h1>Too Large</h1>")
        real = self._http.request(
            seen.method, seen.path, params=seen.query, headers=dict(seen.headers), content=seen.body
        )
        kept = {name: real.headers.get(name) for name in ("Content-Type", "Retry-After")}
        reply = self.rewrite(Reply(real.status_code, real.content, kept))
        mishaps = self._mishaps[seen.path]
        return mishaps.popleft()(reply) if mishaps else reply


@pytest.fixture
def relay(service):
    with Relay(service) as started, started.client:
        yield started
