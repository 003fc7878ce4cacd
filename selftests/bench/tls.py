# SPDX-License-Identifier: MIT
"""TLS handshakes with a protected server, interleaved with those of an unprotected one."""

import contextlib
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.latency import Comparison
from bench.results import Line, Result, Target, labelled, single
from bench.sampling import Command, Rows, Setting, budget_ns, built, muffled, profile, rows
from harness import servers
from harness.support import FIXEDTIME

PROFILE_S = 2.5
COMPARE_S = 2
PROCESSES = 3
LOOSE_RATE = 0.1
COUNTERS = ("overtimes", "calls")


@dataclass(frozen=True)
class Server:
    command: Command
    port: int


# Makes a server, protected or not, in a folder and with a kind of key.
Maker = Callable[[Path, str, bool], Server]


def _nginx(folder: Path, key: str, protected: bool) -> Server:
    site = servers.nginx_site(folder, key=key)
    return Server(site.command, site.tls_port)


def _example(folder: Path, key: str, protected: bool) -> Server:
    site = servers.nginx_site(folder, key=key)
    options = [] if protected else ["--unprotected"]
    arguments = [site.certificate, folder / "key.pem", site.tls_port]
    return Server([built("../examples/tls-server"), *options, *arguments], site.tls_port)


def _profile(setting: Setting, server: Server, keys: Mapping[str, str]) -> dict[str, Rows]:
    seconds, client = setting.seconds(PROFILE_S), built("bench-handshakes")
    over = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        recorded = pool.submit(profile, server.command, setting.policy(keys), over.is_set)
        try:
            while not recorded.done() and not servers.is_listening(server.port):
                time.sleep(0.01)
            rows([client, seconds, server.port])
        finally:
            over.set()
        samples = recorded.result()
    return {name: samples[samples["section"] == i] for i, name in enumerate(keys, 1)}


def _handshakes(
    setting: Setting, make: Maker, key: str, keys: Mapping[str, str], goal: tuple[str, float]
) -> Result:
    def fresh(protected: bool) -> Server:
        return make(Path(tempfile.mkdtemp(dir=setting.folder)), key, protected)

    samples = _profile(setting, fresh(True), keys)
    rates = {"fixedtime": setting.rate, f"rate-{LOOSE_RATE:g}": LOOSE_RATE}
    budgets = {m: {s: budget_ns(samples[s], rate) for s in keys} for m, rate in rates.items()}
    policies = {
        method: setting.policy({s: f"{keys[s]}\nbudget = {each[s]}ns" for s in keys}, method)
        for method, each in budgets.items()
    }
    sites = {method: fresh(method != "none") for method in ("none", *rates)}
    counters = {method: np.zeros(2) for method in rates}
    runs = []
    for _ in setting.repeat(PROCESSES):
        with contextlib.ExitStack() as stack:
            for method, site in sites.items():
                run = (
                    [FIXEDTIME, "run", "--policy", policies[method], "--"]
                    if method in rates
                    else []
                )
                stack.enter_context(servers.running(muffled([*run, *site.command]), site.port))
            ports = [site.port for site in sites.values()]
            runs.append(rows([built("bench-handshakes"), setting.seconds(COMPARE_S), *ports]))
            for method, policy in policies.items():
                for name in keys:
                    counters[method] += [servers.total(policy, name, c) for c in COUNTERS]

    comparison = Comparison(list(sites), runs)
    lines = [comparison.cost(method) for method in sites]
    split: list[Line] = []
    for line, method in zip(lines[1:], rates, strict=True):
        line["overtimes"] = single(counters[method][0] / counters[method][1], "share")
        overhead = np.mean(comparison.each(method) - comparison.each("none"))
        # The closing alert is handled after the client has stopped its clock.
        timed = [name for name in keys if name != "tls-records"]
        budget = sum(budgets[method][name] for name in timed)
        spread = budget - sum(samples[name]["ns"].mean() for name in timed)
        parts = {"budget": budget, "overhead": overhead, "work's spread": spread}
        parts["overtimes and pad"] = overhead - spread
        split.append(labelled("split of", method, {k: single(ns, "ns") for k, ns in parts.items()}))
    target = Target(goal[0], comparison.ratio("fixedtime"), "at most", goal[1])
    note = "No verdict: a handshake has no two classes of secret for the client to choose from."
    return Result({"methods": lines, "split": split}, [target], [note])


def _nginx_row(setting: Setting, key: str) -> Result:
    goal = f"nginx handshake, {key.upper()}", 1.03
    return _handshakes(setting, _nginx, key, {"sign": "preset = openssl-sign"}, goal)


def _example_row(setting: Setting, key: str) -> Result:
    sections = dict.fromkeys(("tls-hello", "tls-keys", "tls-records"), "")
    goal = f"example server's handshake, {key.upper()}", 1.05
    return _handshakes(setting, _example, key, sections, goal)


def nginx_rsa(setting: Setting) -> Result:
    """A TLS 1.2 handshake with nginx, its RSA signature protected"""
    return _nginx_row(setting, "rsa")


def nginx_ecdsa(setting: Setting) -> Result:
    """A TLS 1.2 handshake with nginx, its ECDSA signature protected"""
    return _nginx_row(setting, "ecdsa")


def server_rsa(setting: Setting) -> Result:
    """An RSA handshake with the example server, its whole state machine protected"""
    return _example_row(setting, "rsa")


def server_ecdsa(setting: Setting) -> Result:
    """An ECDSA handshake with the example server, its whole state machine protected"""
    return _example_row(setting, "ecdsa")
