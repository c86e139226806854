import time

import httpx
import pytest

from lakeward.demo.servicenow.api import refusal
from lakeward.demo.servicenow.faults import Failure
from lakeward.demo.servicenow.simulator import Simulator
from lakeward.sources.session import Reply
from lakeward.sources.source import Progress, Read, Selection, SourceError
from tests.service.sources.model import Model, connect


def oauth(instance, grant):
    accounts = instance.accounts
    proof = {
        "password": {"username": accounts.username, "password": accounts.password},
        "refresh_token": {"refresh_token": accounts.refresh_token},
        "client_credentials": {},
    }[grant]
    return {"type": "oauth2", "client_id": accounts.client_id, "client_secret": accounts.client_secret, **proof}


@pytest.mark.parametrize(
    ("grant", "renewal"),
    [("password", "refresh_token"), ("refresh_token", "refresh_token"), ("client_credentials", "client_credentials")],
)
def test_token_that_expires_mid_read_is_renewed(instance, add, grant, renewal):
    add("abc")
    instance.before_request = lambda request: (
        "sys_id>a" in request.query and instance.accounts.grants == [grant] and instance.advance(1800)
    )
    assert Model(instance, "incident", page_size=1, auth=oauth(instance, grant)).run() == list("abc")
    assert instance.accounts.grants == [grant, renewal]


def test_refused_refresh_token_falls_back_to_the_password(instance, add):
    add("a")
    instance.faults.disabled_grants = {"refresh_token"}
    instance.faults.failures = [Failure.EXPIRED_TOKEN]
    assert Model(instance, "incident", auth=oauth(instance, "password")).run() == ["a"]
    assert instance.accounts.grants == ["password", "password"]


def test_switched_off_grant_is_named(instance):
    instance.faults.disabled_grants = {"password"}
    with pytest.raises(SourceError, match=r"no token for the password grant \(HTTP 401\)"):
        connect(instance, auth=oauth(instance, "password")).test()


def test_bearer_token_is_sent(instance):
    assert "incident" in connect(instance, auth={"type": "bearer", "token": instance.accounts.access_token()}).objects()


def test_bearer_token_cannot_add_a_header(instance):
    with pytest.raises(SourceError, match="line break") as error:
        connect(instance, auth={"type": "bearer", "token": "hunter2\r\nX: 1"})
    assert "hunter2" not in str(error.value)


def test_wrong_password_is_tried_once_so_the_account_is_not_locked(instance):
    with pytest.raises(SourceError, match="refused the credentials"):
        connect(instance, auth={"type": "basic", "username": "etl", "password": "wrong"}).test()
    assert len(instance.requests) == 1


def test_secret_that_the_server_echoes_is_not_shown(instance, monkeypatch):
    def echo(request):
        return refusal(403, f"No {request.headers['Authorization']} or {instance.password}")

    monkeypatch.setattr(instance, "answer", echo)
    with pytest.raises(SourceError, match=r"No Basic \*\*\* or \*\*\*"):
        connect(instance).test()


def test_redirect_to_another_origin_is_not_followed(instance):
    with Simulator() as other:
        instance.faults.redirect_to = other.url
        with pytest.raises(SourceError, match="is not sent this source's credentials"):
            connect(instance).test()
        assert not other.requests


def test_redirect_loop_ends(instance):
    instance.faults.redirect_to = instance.url
    with pytest.raises(SourceError, match="redirects without end"):
        connect(instance).test()


@pytest.mark.parametrize("failure", [Failure.SERVER_ERROR, Failure.DISCONNECT, Failure.RATE_LIMIT])
def test_passing_failure_is_retried(instance, add, failure):
    add("a")
    instance.faults.failures = [failure] * 5
    assert Model(instance, "incident").run() == ["a"]


def test_retries_are_bounded(instance):
    instance.faults.failures = [Failure.SERVER_ERROR] * 10
    with pytest.raises(SourceError, match="after 3 tries: HTTP 500"):
        connect(instance, retries=2).test()
    assert len(instance.requests) == 3


def test_rate_limit_past_the_bound_fails_at_once(instance):
    instance.faults.failures = [Failure.RATE_LIMIT]
    instance.faults.retry_after_seconds = 7200
    with pytest.raises(SourceError, match="asks for 7200 s more"):
        connect(instance).test()


def test_cancelled_run_stops_waiting_out_a_rate_limit(instance):
    instance.faults.failures = [Failure.RATE_LIMIT]
    instance.faults.retry_after_seconds = 3000
    log = []

    def check():
        if log:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        connect(instance).read(Read(Selection("incident"), progress=Progress(log=log.append, check=check)))
    assert "Trying again in 3000.0 s" in log[0]
    assert len(instance.requests) == 1


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("Fri, 01 Mar 2024 12:01:00 GMT", 60), ("soon", 0)])
def test_retry_after_is_seconds_or_a_date(header, seconds):
    headers = httpx.Headers({"Retry-After": header, "Date": "Fri, 01 Mar 2024 12:00:00 GMT"})
    assert Reply(429, headers, b"").retry_after_seconds == seconds


def test_request_that_closing_cuts_short_promises_no_other_try(instance):
    source, log = connect(instance), []
    instance.before_request = lambda request: source.close()
    instance.faults.failures = [Failure.DISCONNECT]
    with pytest.raises(SourceError, match="closed during a read"):
        source.read(Read(Selection("incident"), progress=Progress(log=log.append)))
    assert log == []


def test_silent_server_times_out(instance):
    instance.before_request = lambda request: time.sleep(0.5)
    with pytest.raises(SourceError, match="Timeout"):
        connect(instance, timeout_seconds=0.05, retries=0).test()


def test_reply_past_the_size_limit_shrinks_the_page_and_fails_only_at_one_row(instance, add):
    add("abcd", title="x" * 6000)
    assert Model(instance, "incident", max_reply_megabytes=0.01).run() == list("abcd")
    with pytest.raises(SourceError, match=r"larger than 0\.005 MB"):
        Model(instance, "incident", max_reply_megabytes=0.005).run()
