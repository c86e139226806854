"""Requests to one system: signed in, repeated after passing failures, bounded in time and size."""

import functools
import random
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from lakeward.sources.auth import Credentials, Granted, PostForm, credentials
from lakeward.sources.config import HttpConfig, OAuth2Auth, origin
from lakeward.sources.source import RUN_PROGRESS, Progress, SourceDownError, SourceError

_PASSING_STATUSES = {408, 500, 502, 503, 504}
_MAX_BACKOFF_SECONDS = 60
_MAX_REDIRECTS = 5
_MAX_RENEWALS = 2
_MAX_RATE_LIMITS = 50
_CHECK_EVERY_SECONDS = 0.2
_QUOTED_CHARACTERS = 300

# Loading the certificate authorities costs more than a whole run that finds nothing new.
_tls_context = functools.cache(httpx.create_ssl_context)


class ReplyTooLargeError(SourceError):
    """The reply passed the size limit. A smaller page may fit."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def date(self) -> datetime:
        """The server's time, or this machine's when the reply does not say."""
        return _http_date(self.headers.get("date", "")) or datetime.now(UTC).replace(microsecond=0)

    @property
    def retry_after_seconds(self) -> float:
        text = self.headers.get("retry-after", "")
        if until := _http_date(text):
            return (until - self.date).total_seconds()
        return float(text) if text.replace(".", "", 1).isdecimal() else 0


def _http_date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except ValueError:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


class Session:
    def __init__(
        self, config: HttpConfig, token_path: str = "", signer: Callable[[PostForm], Credentials] | None = None
    ) -> None:
        """`signer` makes the credentials of a kind of auth that only one system has."""
        self.progress = RUN_PROGRESS.get() or Progress()
        self._config = config
        self._origin = origin(config.url)
        declared = config.auth.token_url if isinstance(config.auth, OAuth2Auth) else None
        self._token_url = declared or config.url + token_path
        self._credentials = signer(self._post_form) if signer else credentials(config.auth, self._post_form)
        self._closed = threading.Event()
        self._server_time: datetime | None = None
        timeout = httpx.Timeout(config.timeout_seconds, connect=min(config.timeout_seconds, 15))
        self._client = httpx.Client(timeout=timeout, verify=_tls_context(), headers={"Accept": "application/json"})

    def get(self, url: str, params: Mapping[str, str] | None = None, headers: Mapping[str, str] | None = None) -> Reply:
        return self.request("GET", url, params, headers)

    def request(
        self,
        method: str,
        url: str,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        json: object = None,
    ) -> Reply:
        """Returns any reply that repeating would not change, so the caller explains a 400, 403 or 404.

        `params` replace the url's query. Without them, the url goes as it is.
        """
        try:
            target = httpx.URL(url, params=params) if params else httpx.URL(url)
            for _ in range(_MAX_REDIRECTS):
                reply = self._signed(method, target, headers, json)
                if not (300 <= reply.status < 400 and "location" in reply.headers):
                    return reply
                target = target.join(reply.headers["location"])
        except httpx.InvalidURL as error:
            raise SourceError(f"Cannot ask {self._origin}: {self.quote(str(error))}. Check url and filter.") from None
        raise SourceError(f"{self._origin} redirects without end. Check the source's url.")

    def named_instance(self) -> str | None:
        """Signs in, and returns the address that came with the token, unchecked."""
        return self._credentials.token().instance_url if isinstance(self._credentials, Granted) else None

    def move_to(self, url: str) -> None:
        """Sends requests, and so tokens, to an origin that the caller has checked. The token endpoint stays."""
        self._origin = origin(url)

    def pause(self, seconds: float) -> None:
        """Ends early, by raising, when the run is cancelled or the session closed."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._closed.wait(min(left, _CHECK_EVERY_SECONDS))
            self._check()

    def server_time(self) -> datetime:
        """When the last reply was sent, by the server's clock. Before any reply, this machine's time."""
        return self._server_time or datetime.now(UTC).replace(microsecond=0)

    def quote(self, text: str) -> str:
        """Makes the server's words fit for a message: short, on one line, and without any secret it echoed."""
        for secret in sorted(filter(None, self._credentials.secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return " ".join(text.split())[:_QUOTED_CHARACTERS]

    def back_off(self, failures: int, cause: str) -> None:
        """Waits before another try, or gives up when there have been too many."""
        if failures > self._config.retries:
            raise SourceDownError(f"Gave up on {self._origin} after {failures} tries: {cause}. Check that it is up.")
        self._wait(self._backoff_seconds(failures), cause)

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def _signed(self, method: str, url: httpx.URL, headers: Mapping[str, str] | None, json: object) -> Reply:
        if (other := origin(str(url))) != self._origin:
            raise SourceError(
                f"{self._origin} points to {self.quote(other)}, which is not sent this source's credentials. "
                "If the system has moved, change the source's url."
            )
        for _ in range(1 + _MAX_RENEWALS):
            request = self._client.build_request(method, url, headers=headers, json=json)
            self._credentials.sign(request)
            reply = self._repeated(request)
            if reply.status != 401:
                return reply
            if not self._credentials.renew():
                break
        raise SourceError(f"{self._origin} refused the credentials (HTTP 401). Check auth and the secrets it names.")

    def _post_form(self, form: Mapping[str, str], headers: Mapping[str, str]) -> tuple[int, bytes]:
        reply = self._repeated(self._client.build_request("POST", self._token_url, data=form, headers=headers))
        return reply.status, reply.body

    def _repeated(self, request: httpx.Request) -> Reply:
        failures, limits, waited = 0, 0, 0.0
        while True:
            try:
                reply = self._once(request)
            except httpx.RequestError as error:
                cause = self.quote(f"{type(error).__name__} ({error})")
            else:
                cause = f"HTTP {reply.status}"
                if reply.status == 429 or (reply.status in (403, 503) and reply.retry_after_seconds > 0):
                    limits += 1
                    waited += self._wait_out(reply, limits, waited)
                    continue
                if reply.status not in _PASSING_STATUSES:
                    return reply
            failures += 1
            self.back_off(failures, cause)

    def _wait_out(self, reply: Reply, limits: int, waited: float) -> float:
        told = "retry-after" in reply.headers
        seconds = max(reply.retry_after_seconds, self._backoff_seconds(1 if told else limits))
        if waited + seconds > self._config.max_wait_seconds or limits > _MAX_RATE_LIMITS:
            raise SourceDownError(
                f"{self._origin} is limiting requests (HTTP {reply.status}) and asks for {seconds:.0f} s more after "
                f"{waited:.0f} s of waiting. Run again later, or raise its rate limit or max_wait_seconds."
            )
        self._wait(seconds, f"rate limit (HTTP {reply.status})")
        return seconds

    def _once(self, request: httpx.Request) -> Reply:
        self._check()
        self.progress.pace()
        # httpx times each read by itself, so a reply that trickles needs a deadline of its own.
        deadline = time.monotonic() + self._config.timeout_seconds
        response = self._client.send(request, stream=True)
        try:
            chunks, size = [], 0
            for chunk in response.iter_bytes():
                chunks.append(chunk)
                size += len(chunk)
                if size > self._config.max_reply_megabytes * 1e6:
                    raise ReplyTooLargeError(
                        f"A reply from {self._origin} is larger than {self._config.max_reply_megabytes:g} MB. "
                        "Load fewer columns or raise max_reply_megabytes."
                    )
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("the reply took longer than timeout_seconds")
            reply = Reply(response.status_code, response.headers, b"".join(chunks))
            self._server_time = reply.date
            return reply
        finally:
            response.close()

    def _backoff_seconds(self, failures: int) -> float:
        return min(self._config.backoff_seconds * 2.0 ** (failures - 1), _MAX_BACKOFF_SECONDS) * random.uniform(0.75, 1)

    def _wait(self, seconds: float, cause: str) -> None:
        self._check()  # Closing the session fails a request that was reading ahead, and no try follows that.
        self.progress.log(f"{self._origin}: {cause}. Trying again in {seconds:.1f} s.")
        self.pause(seconds)

    def _check(self) -> None:
        self.progress.check()
        if self._closed.is_set():
            raise SourceError(f"The connection to {self._origin} was closed during a read.")
