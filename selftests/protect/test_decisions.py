# SPDX-License-Identifier: MIT
"""What `fixedtime protect` decides and writes, given timings that the tests make up.

Only the sampling, tracing and profiling are replaced; test_runs.py and test_cases.py run those.
"""

import contextlib
import html.parser
import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from fixedtime import cli, plot
from fixedtime.commands import enable
from fixedtime.errors import UserError
from fixedtime.find import rank
from fixedtime.find.function import Function
from fixedtime.measure.loop import Sample
from fixedtime.measure.observers import Bystander, Observer
from fixedtime.measure.run import Measurement
from fixedtime.profile import budgets
from fixedtime.protect import counts, steps, throughput
from fixedtime.service import dropin, systemd
from fixedtime.system import pages
from fixedtime.timings import Timings

LEAK = 1_000_000
SERVER = "--url=http://127.0.0.1:1/", "--user={}:wrong", "--", "server"


def ranking(is_server):
    """check() holds the leak, and login() calls it."""
    order = np.arange(200) % 2
    ns = 1e6 + LEAK * order + np.random.default_rng(1).normal(0, 1e3, 200)
    functions = [
        Function(i, "app", name, i - 1 if i else None, i, False, np.ones(200), ns - i, ns * 0)
        for i, name in enumerate(["login", "check"])
    ]
    return rank.rank(functions, order, ("a", "b"), is_server)


@pytest.fixture
def world(monkeypatch, tmp_path):
    """`gaps` gives the requester's and the bystander's, unprotected and then by attempt."""
    world = SimpleNamespace(gaps=[], taken=[], noise=1e4, status=lambda protected: 401)
    random = np.random.default_rng(2)

    @contextlib.contextmanager
    def running(self, policy):
        self.policy, world.policy = policy, policy
        world.gap = world.gaps.pop(0)
        if isinstance(world.gap, Exception):
            raise world.gap
        yield

    def collect(self, samples, label, in_pairs):
        world.taken.append((label, self.name, samples))
        order = random.permutation(np.arange(2 * samples) % 2).astype(np.uint8)
        for index in (0, 1):
            self.answers.add(index, Sample(1, f"HTTP {world.status(bool(world.policy))}"))
        gap = world.gap[self.name == "bystander"]
        ns = 3e6 + gap * order.astype(float) + random.normal(0, world.noise, len(order))
        return Timings(tuple(self.answers.names), order, ns)

    def profile(self, policy, samples, *options):
        world.profiled = 2 * sum(samples.values()), options
        Path(policy).write_text(Path(policy).read_text() + "budget = 2ms\n")
        return ""

    def ready(self, client, samples):
        return [self._observer(name, client) for name in samples]

    for name, fake in {"running": running, "profile": profile, "_ready": ready}.items():
        monkeypatch.setattr(Measurement, name, fake)
    monkeypatch.setattr(Observer, "collect", collect)
    monkeypatch.setattr(Bystander, "doubt", Observer.doubt)
    monkeypatch.setattr(throughput, "of_server", lambda _: 250 if world.policy else 1000)
    monkeypatch.setattr(
        steps, "search", lambda args, _: SimpleNamespace(ranking=ranking(bool(args.url)))
    )
    monkeypatch.setattr(plot, "_save", lambda *_: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    return world


def protect(*words, status, classes=("alice", "bobby")):
    argv = ["fixedtime", "protect", "--json", "--classes", *classes, *words]
    out, err = io.StringIO(), io.StringIO()
    with mock.patch.multiple(sys, argv=argv, stdout=out, stderr=err):
        assert cli.main() == status, err.getvalue()
    assert "internal error" not in err.getvalue()
    return err.getvalue() if status == 2 else json.loads(out.getvalue())


def read_page():
    page = SimpleNamespace(tags=[], links=[], text="")

    class Reader(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            page.tags.append(tag)
            page.links += [value for name, value in attributes if name in ("src", "href")]

        def handle_data(self, data):
            page.text += data

    Reader().feed(Path("fixedtime-report.html").read_text())
    return page


def test_a_closed_leak_gets_a_policy_and_its_cost(world):
    world.gaps = [(LEAK, LEAK), (0, 0)]
    record = protect(*SERVER, status=0)
    assert "hook = app:check" in Path("fixedtime.ini").read_text()
    assert record["required_bound_ns"] == LEAK / 2
    assert record["per_second"] == {"before": 1000, "after": 250}
    assert "-75%" in read_page().text
    assert world.taken[-2:] == [("After", "requester", 1000), ("After", "bystander", 300)]


@pytest.mark.parametrize(
    ("words", "slow_calls", "is_covered"),
    [
        (SERVER, 1, False),
        (["--no-bystander", *SERVER], 1, False),
        (SERVER, 2, True),
        (["--", "true", "{}"], 1, True),
    ],
)
def test_only_a_servers_one_slowest_call_is_left_out_of_its_budget(
    world, words, slow_calls, is_covered
):
    world.gaps = [(LEAK, 0), (0, 0)]
    protect(*words, status=0)
    calls, options = world.profiled
    rate = float(options[0].removeprefix("--rate=")) if options else None
    table = np.zeros(calls, pages.SAMPLE)
    table["ns"] = 1_000_000
    table["ns"][:slow_calls] = 50_000_000
    budget = budgets.fit(table, rate, 0, scaled=False, absorbs=False, penalty_ns=0)
    assert budget.budget_ns == (50_000_000 if is_covered else 1_000_000)


def test_a_noisy_trial_buys_more_samples(world):
    world.gaps, world.noise = [(LEAK, 0), (0, 0)], 3e5
    protect(*SERVER, status=0)
    assert all(samples > 1500 for _, _, samples in world.taken[-2:])


def test_the_count_stays_within_the_time_given():
    def view(name, error_ns):
        shift, classes = SimpleNamespace(standard_error_ns=error_ns), [SimpleNamespace(samples=100)]
        judgement = SimpleNamespace(shift=shift, classes=classes)
        return SimpleNamespace(observer=SimpleNamespace(name=name), judgement=judgement)

    trial = SimpleNamespace(views=[view("requester", 1), view("bystander", 1e6)])
    assert counts.final(trial, 1000, 5000) == {"requester": 1000, "bystander": 4000}
    assert counts.final(trial, 1000, 10) == {"requester": 100, "bystander": 100}
    assert counts.seconds(trial, 1e7, 0.05) == counts.USUAL_SECONDS
    assert counts.seconds(trial, 2e6, 0.05) == pytest.approx(4025 * 0.05, abs=0.2)
    assert counts.seconds(trial, None, 0.1) == pytest.approx(2000 * 0.1, abs=0.3)
    assert counts.seconds(trial, 1000, 0.05) == counts.LONGEST_SECONDS


@pytest.mark.parametrize("left", [(LEAK / 5, 0), (0, LEAK / 5)])
def test_a_leak_that_any_observer_still_sees_leads_to_a_wider_span(world, left):
    world.gaps = [(LEAK, LEAK), left, left, (0, 0)]
    record = protect(*SERVER, status=0)
    tried = [attempt["protects"] for attempt in record["attempts"]]
    assert tried == ["app:check", "app:check, until the reply", "app:login"]
    assert "hook = app:login" in Path("fixedtime.ini").read_text()
    assert "leak of 20" in read_page().text or "leak of 19" in read_page().text


def test_a_leak_that_is_left_is_told_everywhere(world):
    world.gaps = [(LEAK, 0), (LEAK / 2, 0), (LEAK / 5, 0), (LEAK / 3, 0)]
    record = protect(*SERVER, status=1)
    assert record["verdict"] == "leak"
    assert "LEAK: under the best policy" in read_page().text
    assert "ngx_http_fixedtime_module" in read_page().text
    assert "A LEAK IS LEFT" in Path("fixedtime.ini").read_text()
    assert "until = reply" in Path("fixedtime.ini").read_text()


def test_a_policy_that_shows_a_bystander_more_is_not_written(world):
    world.gaps = [(LEAK, 0), (0, LEAK / 5)]
    record = protect("--tries=1", *SERVER, status=1)
    assert "MORE than before" in record["attempts"][0]["rejected"]
    assert not Path("fixedtime.ini").exists()


def test_a_policy_that_changes_the_answers_is_not_written(world):
    world.gaps, world.status = [(LEAK, 0), (0, 0)], lambda protected: 403 if protected else 401
    record = protect("--tries=1", *SERVER, status=1)
    assert "changes the answers" in record["attempts"][0]["rejected"]
    assert not Path("fixedtime.ini").exists()


def test_a_policy_that_fails_is_passed_over_and_its_words_stay_out(world):
    world.gaps = [(LEAK, 0), UserError("the server said: hunter2"), (0, 0)]
    assert "hunter2" not in str(protect(*SERVER, status=0)) + read_page().text


def test_with_no_leak_no_policy_is_written(world):
    world.gaps = [(0, 0)]
    assert "no policy is needed" in protect(*SERVER, status=0)["summary"]
    assert [samples for _, name, samples in world.taken if name == "requester"] == [100, 400, 1600]
    assert not Path("fixedtime.ini").exists()


def test_requests_that_are_turned_away_prove_nothing(world):
    world.gaps, world.status = [(0, 0)], lambda _: 404
    assert "never to have reached" in protect(*SERVER, status=3)["summary"]


def test_a_bound_that_the_samples_miss_is_inconclusive(world):
    world.gaps = [(LEAK, 0), (0, 0)]
    protect("--samples=100", "--bound=1us", *SERVER, status=3)
    assert "INCONCLUSIVE" in Path("fixedtime.ini").read_text()


def test_the_page_masks_secrets_and_keeps_text_as_text(world):
    world.gaps = [(LEAK, 0), (0, 0)]
    markup = "<script>alert(1)</script>"
    request = "--url=http://127.0.0.1:1/<b>?k=SECRET1", "--user={}:SECRET2", "--cookie=s=SECRET3"
    server = "server", "--password", "SECRET4", "</td><img src=//x>\x1b\udcff"
    words = "--names", markup, "&amp;", *request, "--data=pw=SECRET5", "--", *server
    record = protect(*words, classes=("SECRET6", "SECRET7"), status=0)
    page = read_page()
    assert "SECRET" not in page.text + str(record) + Path("fixedtime.ini").read_text()
    assert markup in page.text
    assert '"&amp;"' in page.text
    assert not {"script", "b"} & set(page.tags)
    assert [link[:15] for link in page.links] == ["data:image/png;"] * 2


def test_classes_are_not_named_unless_asked(world):
    world.gaps = [(LEAK, 0), (0, 0)]
    assert "alice" not in str(protect(*SERVER, status=0)) + read_page().text


@pytest.mark.parametrize("name", ["fixedtime.ini", "fixedtime-report.html", "record.json"])
def test_a_file_is_replaced_only_on_request(world, name):
    world.gaps = [(LEAK, 0), (0, 0)]
    Path(name).write_text("mine")
    assert "--force" in protect("--record=record.json", *SERVER, status=2)
    assert (Path(name).read_text(), world.taken) == ("mine", [])
    protect("--record=record.json", "--force", *SERVER, status=0)
    assert Path(name).read_text() != "mine"


def test_a_file_that_appears_meanwhile_is_kept(world):
    world.gaps = [(LEAK, 0), (0, 0)]
    world.status = lambda _: Path("fixedtime.ini").write_text("mine") and 401
    record = protect(*SERVER, status=0)
    assert Path("fixedtime.ini").read_text() == "mine"
    assert "hook = app:check" in Path(record["policy"]["path"]).read_text()


@pytest.mark.parametrize(("left", "status"), [(0, 0), (LEAK / 5, 1)])
def test_a_service_is_enabled_only_once_the_leak_is_closed(world, monkeypatch, left, status):
    world.gaps, enabled = [(LEAK, 0), (left, 0)], []
    monkeypatch.setattr(dropin, "check_root", lambda _: None)
    monkeypatch.setattr(systemd.Service, "show", lambda _: {"LoadState": "loaded"})
    monkeypatch.setattr(enable, "run", lambda args: enabled.append((args.unit, args.policy)) or 0)
    protect("--tries=1", "--enable=web", *SERVER, status=status)
    assert enabled == [("web", Path("fixedtime.ini"))] * (not left)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--url=http://127.0.0.1:1/{}"], "give its command after --"),
        (["--samples=10", *SERVER], "at least 100"),
        (["--tries=0", *SERVER], "at least 1"),
        (["--margin=nan", *SERVER], "out of range"),
        (["--bound=5", *SERVER], "has no unit"),
        (["--bystander=/", "--", "true", "{}"], "needs --url"),
        (["--policy=a", "--report=./a", *SERVER], "a file of its own"),
        (["--report=absent/a", *SERVER], "no folder"),
        (["--report=/dev/null", "--force", *SERVER], "not a regular file"),
    ],
)
def test_bad_options_are_refused_before_any_work(world, words, message):
    assert message in protect(*words, status=2)
    assert not world.taken
