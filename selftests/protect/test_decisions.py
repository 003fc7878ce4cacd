# SPDX-License-Identifier: MIT
"""What `fixedtime protect` decides and writes, given timings that the tests make up.

Only the sampling, tracing and profiling are replaced; test_runs.py and test_cases.py run those.
"""

import contextlib
import errno
import html.parser
import io
import itertools
import json
import os
import sys
from collections import Counter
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
from fixedtime.find.runtimes import Unhookable
from fixedtime.measure.course import Course
from fixedtime.measure.loop import Sample
from fixedtime.measure.observers import Bystander, Observer
from fixedtime.measure.protection import Protection, Watch
from fixedtime.measure.run import Measurement
from fixedtime.protect import counts, front, long_inputs, steps, throughput
from fixedtime.service import dropin, systemd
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
    world.has_nginx, world.seconds, world.clock, world.base = False, 1e-6, 0, 3e6
    world.padding, world.profiled = 0, ""
    random, ticks = np.random.default_rng(2), itertools.count(0, 0.01)

    @contextlib.contextmanager
    def running(self, policy):
        self.policy, world.policy = policy, policy
        world.gap = world.gaps.pop(0)
        if isinstance(world.gap, BaseException):
            raise world.gap
        yield

    def timings(names, order, gap):
        base = world.base + world.padding * bool(world.policy)
        ns = base + gap * order.astype(float) + random.normal(0, world.noise, len(order))
        return {"end": Timings(tuple(names), order, ns)}

    def collect(self, samples, label, in_pairs):
        world.taken.append((label, self.name, samples))
        order = random.permutation(np.arange(2 * samples) % 2).astype(np.uint8)
        for index in (0, 1):
            self.answers.add(index, Sample(1, f"HTTP {world.status(bool(world.policy))}"))
        world.clock += samples * world.seconds
        return timings(self.answers.names, order, world.gap[self.name == "bystander"])

    def requester_timings(_, own):
        return timings(own.names, own.classes, world.gap[0])

    def profile(self, policy, samples, margin):
        world.margin = margin
        world.clock += sum(samples.values()) * world.seconds
        if "budget" not in (text := Path(policy).read_text()):
            Path(policy).write_text(text + "budget = 2ms\n" + world.profiled)
        return ""

    def installed():
        if not world.has_nginx:
            raise UserError("nginx is not installed")
        return "nginx", Path("/module.so")

    def search(args, _):
        return SimpleNamespace(ranking=ranking(bool(args.url)), libraries=set())

    monkeypatch.setattr(Measurement, "running", running)
    monkeypatch.setattr(Measurement, "profile", profile)
    monkeypatch.setattr(Measurement, "pace", lambda _: world.seconds)
    monkeypatch.setattr(Bystander, "collect", collect)
    monkeypatch.setattr(Bystander, "requester_timings", requester_timings)
    monkeypatch.setattr(front, "installed", installed)
    monkeypatch.setattr(front, "upstream", lambda request: request.origin)
    monkeypatch.setattr(long_inputs, "try_all", lambda _: [])
    monkeypatch.setattr(steps, "time", SimpleNamespace(monotonic=lambda: world.clock + next(ticks)))
    monkeypatch.setattr(Observer, "collect", collect)
    monkeypatch.setattr(Bystander, "doubt", Observer.doubt)
    monkeypatch.setattr(throughput, "of_server", lambda _: 250 if world.policy else 1000)
    monkeypatch.setattr(steps, "search", search)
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
    assert counts.final(trial, 1000, 5000, False) == {"requester": 1000, "bystander": 4000}
    assert counts.final(trial, 1000, 5000, True) == {"requester": 5000, "bystander": 5000}
    assert counts.final(trial, 1000, 10, False) == {"requester": 100, "bystander": 100}
    assert counts.seconds(trial, 1e7, 0.05, False) == counts.USUAL_SECONDS
    assert counts.seconds(trial, 2e6, 0.05, False) == pytest.approx(3127 * 0.05, abs=0.2)
    assert counts.seconds(trial, None, 0.1, False) == pytest.approx(2000 * 0.1, abs=0.3)
    assert counts.seconds(trial, None, 0.2, True) == pytest.approx(1000 * 0.2, abs=0.3)
    assert counts.seconds(trial, 1000, 0.05, False) == counts.LONGEST_SECONDS
    assert counts.traced(trial.views[1].judgement, 1000, 150) == [150, 150]


@pytest.mark.parametrize("left", [(LEAK / 5, 0), (0, LEAK / 5)])
def test_a_leak_that_any_observer_still_sees_leads_to_a_wider_span(world, left):
    world.gaps = [(LEAK, LEAK), left, left, (0, 0)]
    record = protect(*SERVER, status=0)
    tried = [attempt["protects"] for attempt in record["attempts"]]
    assert tried == ["app:check", "app:check, until the reply", "app:login"]
    assert "hook = app:login" in Path("fixedtime.ini").read_text()
    assert "leak of 20" in read_page().text or "leak of 19" in read_page().text


def test_a_bystander_who_sees_that_the_work_sleeps_gets_a_pad_that_sleeps(world):
    world.gaps, world.profiled = [(LEAK, LEAK), (0, LEAK / 5), (0, 0)], "stalls = absorb\n"
    assert protect(*SERVER, status=0)["attempts"][-1]["protects"] == "app:check, asleep"
    assert "wait = sleep" in Path("fixedtime.ini").read_text()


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


def test_a_lockout_that_begins_after_the_first_measurement_gets_no_pass(world):
    world.gaps = [(100 * LEAK, 0), (0, 0)]
    assert "no longer to do its work" in protect(*SERVER, status=3)["summary"]


def test_a_lockout_that_outlasts_the_restart_gets_no_pass(world, monkeypatch, capsys):
    world.gaps, world.policy = [(0, 0), (0, 0)], None
    Path("p.ini").write_text("[check]\nbudget = 2ms\n")
    Path("p.ini").chmod(0o644)
    monkeypatch.setattr(Course, "change_of_reply", lambda _: not world.policy and "it changed")
    words = "measure", "--classes", "a", "b", "--policy=p.ini", "--json", *SERVER
    monkeypatch.setattr(sys, "argv", ["fixedtime", *words])
    assert cli.main() == 3
    assert "it changed" in json.loads(capsys.readouterr().out)["reason"]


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


def unhookable(*_):
    raise Unhookable("it is a Go program")


@pytest.mark.parametrize("words", [[], ["--front"]])
def test_where_no_hook_fits_nginx_goes_in_front(world, monkeypatch, words):
    world.gaps, world.has_nginx = [(LEAK, LEAK), (0, LEAK), (0, 0)], True
    if not words:
        monkeypatch.setattr(steps, "search", unhookable)
    record = protect(*words, "--url=http://127.0.0.1:1/in?{}", "--", "server", status=0)
    tried = [attempt["protects"] for attempt in record["attempts"]]
    assert tried == ["/in, by nginx in front", "every path, by nginx in front"]
    text = Path("fixedtime-nginx.conf").read_text()
    assert f'fixedtime_policy "{Path.cwd()}/fixedtime.ini";' in text
    assert "location / { fixedtime login; proxy_pass http://127.0.0.1:1; }" in text
    assert text.strip() in read_page().text


def test_a_policy_that_the_library_would_warn_of_is_mended_and_measured_again(world, monkeypatch):
    def finish(_):
        asks = world.policy and "absorb" not in Path(world.policy).read_text()
        return Protection(warnings=("[check] has blocked, so set stalls = absorb",) * bool(asks))

    world.gaps = [(LEAK, 0), (0, 0), (0, 0)]
    monkeypatch.setattr(Watch, "finish", finish)
    assert not protect(*SERVER, status=0)["notes"]
    assert "stalls = absorb" in Path("fixedtime.ini").read_text()


@pytest.mark.parametrize(("enough", "margin"), [(200, 200), (1e9, 1100)])
def test_a_budget_that_had_to_rise_gets_more_margin(world, monkeypatch, enough, margin):
    def finish(_):
        now = 4e6 if world.policy and world.margin < enough else 2e6
        return Protection(budgets={"check": (2e6, now)}, has_risen=now > 2e6)

    world.gaps = [(LEAK, 0), *[(0, 0)] * 4]
    monkeypatch.setattr(Watch, "finish", finish)
    assert bool(protect(*SERVER, status=0)["notes"]) == (margin < enough)
    assert world.margin == margin


def test_what_a_long_input_does_to_the_budget_is_told(world, monkeypatch):
    risen = Protection(counters={"check": Counter(raises=2)}, budgets={"check": (2e6, 8e6)})
    tried = [long_inputs.LongInput("a long password", "HTTP 401", 8e6, risen)]
    world.gaps = [(LEAK, 0), (0, 0)]
    monkeypatch.setattr(long_inputs, "try_all", lambda _: tried)
    assert (
        "a long password, [check] rises from 2 ms to 8 ms" in protect(*SERVER, status=0)["notes"][0]
    )
    assert "HTTP 401 in 8 ms" in read_page().text


@pytest.mark.parametrize("gaps", [[(0, 0)], [(3e8, 3e8), (0, 0)]])
def test_a_login_of_300_ms_gets_its_verdict_within_ten_minutes(world, gaps):
    world.gaps, world.base, world.noise, world.seconds = list(gaps), 3e8, 1e7, 0.6
    world.padding = 3e8
    assert protect(*SERVER, status=0)["required_bound_ns"] <= 1.5e8
    assert world.clock < 330


def test_a_noisy_slow_login_gets_the_time_that_its_verdict_needs(world):
    world.gaps, world.base, world.noise, world.seconds = [(0, 0)], 3e8, 4e7, 0.6
    protect(*SERVER, status=0)
    assert world.taken[-1][2] * world.seconds > counts.LAST_LOOK_SECONDS + 10
    assert world.clock < 550


def test_slow_samples_serve_both_observers_and_a_trial_that_fails_is_no_verdict(world):
    world.gaps, world.base, world.noise, world.seconds = [(3e8, 3e8), (0, 0)], 3e8, 1e7, 0.9
    world.padding = 3e8
    protect(*SERVER, status=0)
    assert world.taken == [("Before", "bystander", 100), ("Trial", "bystander", 100)]
    world.gaps, world.taken = [(3e8, 3e8), (0, 0)], []
    protect("--force", "--bound=8ms", *SERVER, status=0)
    assert world.taken[-1][0] == "After"


def test_an_interruption_loses_no_verdict(world):
    world.gaps = [(LEAK, 0), (LEAK / 5, 0), KeyboardInterrupt()]
    record = protect(*SERVER, status=130)
    assert (record["verdict"], len(record["attempts"])) == ("leak", 1)
    assert "interrupted" in read_page().text
    assert "A LEAK IS LEFT" in Path("fixedtime.ini").read_text()


@pytest.mark.parametrize("is_protected", [False, True])
def test_an_interruption_just_after_the_samples_loses_no_verdict(world, monkeypatch, is_protected):
    def of_server(_):
        if bool(world.policy) == is_protected:
            raise KeyboardInterrupt

    world.gaps = [(LEAK, 0), (0, 0)]
    monkeypatch.setattr(throughput, "of_server", of_server)
    assert protect(*SERVER, status=130)["verdict"] == ("no leak" if is_protected else "leak")
    assert Path("fixedtime.ini").exists() == is_protected


def test_a_full_disk_loses_no_verdict_and_leaves_no_file(world, monkeypatch, capsys):
    def fill(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    world.gaps = [(LEAK, 0), (0, 0)]
    monkeypatch.setattr(os, "fsync", fill)
    monkeypatch.setattr(sys, "argv", ["fixedtime", "protect", "--classes", "a", "b", *SERVER])
    assert cli.main() == 2
    out, err = capsys.readouterr()
    assert "NO LEAK" in out
    assert "hook = app:check" in err
    assert not os.listdir()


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
