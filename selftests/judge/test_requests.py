# SPDX-License-Identifier: MIT
"""`fixedtime measure` reaches the code that the user meant, or gives no pass."""

import itertools
import json
import time

import pytest

from fixedtime.measure import masking
from judge.measuring import line_server, measure, python_server

# Any samples pass this bound, so only a doubt about the answers can deny "no leak".
ENOUGH = {"samples": 100}
LAX = "--bound=10s"


@pytest.mark.parametrize("status", [400, 404, 429, 502, 308])
def test_requests_that_are_turned_away_get_no_pass_unless_that_is_expected(status):
    with python_server(lambda self: self.reply(status)) as url:
        record = measure("a", "a", f"--url={url}/{{}}", LAX, **ENOUGH)
        assert f"--expect {status}" in record["reason"]
        measure("a", "a", f"--url={url}/{{}}", LAX, f"--expect={status}", status=0, **ENOUGH)


def test_a_limit_on_the_rate_that_sets_in_later_gets_no_pass():
    count = itertools.count()
    with python_server(lambda self: self.reply(401 if next(count) < 120 else 429)) as url:
        assert "HTTP 429" in measure("a", "a", f"--url={url}/{{}}", LAX, **ENOUGH)["reason"]


def test_a_command_that_is_not_found_gets_no_pass():
    assert "exit status 127" in measure("a", "a", "--", "sh", "-c", "absent{}")["reason"]


def test_an_unexpected_status_ends_the_run_and_sizes_are_shown():
    with python_server(lambda self: self.reply(int(self.path[1:]), self.path[-1] * 7)) as url:
        options = f"--url={url}/{{}}", "--expect=401"
        assert 'class "403" got HTTP 403' in measure(401, 403, *options, status=2)
        text = measure(401, 403, *options, "--expect=403", text=True)
    assert "403: HTTP 403 (5 times); 7 bytes" in text
    assert "observers tried: requester; not tried: --bystander, --pair" in text
    assert "exit status 1" in measure(0, 1, "--expect=0", "--", "sh", "-c", "exit {}", status=2)


def test_replies_of_different_sizes_are_pointed_out():
    with python_server(lambda self: self.reply(401, "x" * int(self.path[1:]))) as url:
        record = measure(3, 4, f"--url={url}/{{}}")
    assert record["sizes"] == {"3": {"min": 3, "max": 3}, "4": {"min": 4, "max": 4}}
    assert "different sizes" in record["notes"][0]


@pytest.fixture
def login():
    """Each token is good for one request, and only with the cookie that came with it."""
    count, unused = itertools.count(), set()

    def answer(self):
        if self.command == "GET":
            unused.add(n := next(count))
            page = f"<form><input value='t+{n}&amp;' type=hidden name=\"_csrf\"></form>"
            page = json.dumps({"_csrf": f"t+{n}&"}) if self.path == "/api" else page
            cookies = f"Set-Cookie: id={n}; HttpOnly", f"Set-Cookie: XSRF=t%2B{n}%26"
            return self.reply(200, page, *cookies)
        sent = self.body(), self.headers["X-Token"]
        for n in list(unused):
            has_token = f"&_csrf=t%2B{n}%26" in sent[0] or f'"t+{n}&"' in sent[0]
            has_cookies = self.headers["Cookie"] == f"lang=en; id={n}; XSRF=t%2B{n}%26"
            if has_cookies and (has_token or sent[1] == f"t+{n}&"):
                unused.remove(n)
                return self.reply(401)
        return self.reply(403, "CSRF verification failed.")

    with python_server(answer) as url:
        yield f"--url={url}/login", "--cookie=lang=en"


@pytest.mark.parametrize(
    "options",
    [
        ["--csrf=_csrf", "--data=user={}"],
        ["--csrf=_csrf", "--data=user={}&_csrf={csrf}&x=1"],
        ["--csrf=XSRF", "--data=user={}", "--header=X-Token: {csrf}"],
        ["--csrf=_csrf", "--form=/api", '--data=["{}","{csrf}"]', "--header=Content-Type: a/json"],
        ["--csrf=_csrf", "--data=user={}", "--pair"],
    ],
)
def test_each_request_gets_its_own_token_and_cookies(login, options):
    assert set(measure("a", "b", *login, *options, "--expect=401")["outcomes"]["a"]) == {"HTTP 401"}


def test_a_form_that_lacks_its_token_gets_no_pass(login):
    assert "--csrf NAME" in measure("a", "a", *login, "--data=user={}", LAX, **ENOUGH)["reason"]
    assert "'_csrf'" in measure("a", "b", *login, "--data=u={}", "--csrf=token", status=2)


def smtp(read, write):
    write(b"220 ready\r\n")
    if read().startswith(b"HELO"):
        write(b"250-one\r\n")
        time.sleep(0.002)
        write(b"250 two\r\n")
        time.sleep(0.02 * (read() == b"VRFY a\n"))
        write(b"252 perhaps\r\n")
    else:
        write(b"503 say hello first\r\n")


def test_a_greeting_is_never_timed_in_place_of_the_reply():
    with line_server(smtp) as url:
        message, hello = (f"--url={url}", "--data=VRFY {}\n"), ("--greeting", "--send=HELO x\n")
        assert "--greeting" in measure("a", "b", *message, status=2)
        assert "reply 503" in measure("a", "b", *message, "--greeting")["reason"]
        assert "--await" in measure("a", "b", *message, *hello, status=2)
        record = measure("a", "b", *message, *hello, "--await=^250 .*\n", "--expect=252")
        assert "nothing matched" in measure(
            "a", "b", *message, "--await=^OK", "--timeout=300ms", status=2
        )
    assert record["outcomes"]["a"] == {"reply 252": 5}
    assert record["classes"][0]["median_ns"] > 20e6


def test_the_record_names_the_request_without_its_secrets():
    with python_server(lambda self: (self.body(), self.reply(401))) as url:
        record = measure(
            *("SECRET1", "SECRET2", f"--url={url}/in?key=SECRET&SECRET", "--user=ann:SECRET"),
            *("--header=X-Api: SECRET", "--cookie=sid=SECRET", "--data=user=SECRET&password={}"),
        )
    assert "SECRET" not in json.dumps(record)
    assert record["target"] == {
        "url": f"{url}/in?key=***&***",
        "until": "every moment",
        "user": "ann:***",
        "headers": ["X-Api: ***"],
        "cookies": ["sid=***"],
        "data": "user=***&password={}",
    }
    assert record["compared"] == ["first", "second"]
    assert (record["policy"], record["level"], record["counters"]) == (None, None, None)
    assert record["machine"]["cpu"] and record["version"]


@pytest.mark.parametrize(
    ("words", "masked"),
    [
        ("env DB=x app --token x --port=80", "env DB=*** *** --token *** --port=***"),
        ("app -px hunter2 aGk= --key-file /dev/null", "app -p*** *** *** --key-file /dev/null"),
        ("app --password /dev/null --pin -1x", "app --password *** --pin ***"),
        ("sh,-c,cd /a; exec app --secret 'x y' {}", "sh,-c,***{}"),
    ],
)
def test_a_commands_secrets_are_masked(words, masked):
    separator = "," if "," in words else " "
    assert separator.join(masking.command(words.split(separator))) == masked


@pytest.mark.parametrize("words", [["--password", "{}"], ["--api-key={}"], ["TOKEN={}"]])
def test_classes_that_are_a_commands_secret_are_not_named(words):
    assert "SECRET" not in json.dumps(measure("SECRET1", "SECRET2", "--", "true", *words))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--expect=4xx"], "one HTTP status"),
        (["--data={csrf}"], "--csrf NAME"),
        (["--csrf=t"], "write {csrf}"),
        (["--form=http://127.0.0.1:2/"], "host and port of --url"),
        (["--greeting"], "tcp://"),
        (["--cookie=a=b\r\nX: y"], "malformed"),
        (["--delay=1ms"], "needs --bystander"),
        (["--policy=p.ini"], "after --"),
    ],
)
def test_requests_that_make_no_sense_are_refused_unsent(options, message):
    with python_server(lambda self: pytest.fail("it was sent")) as url:
        assert message in measure(1, 2, f"--url={url}/{{}}", *options, status=2)
