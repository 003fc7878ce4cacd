# SPDX-License-Identifier: MIT
"""TLS handshakes with a protected server, interleaved with those of an unprotected one."""

import contextlib
import json
import math
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bench import release, sampling
from bench.latency import Comparison, Goal, summarise
from bench.results import Figure, Line, Result, Target, single
from bench.sampling import Command, Setting, built, muffled, on_timed_cpu, output, rows
from fixedtime.profile import plans
from harness import servers
from harness.hooking import HELPER
from harness.support import FIXEDTIME

PROFILE_S = 6
PROCESSES = 3
EXPONENT = 65537
COUNTERS = ("overtimes", "calls")
# The closing alert is handled after the client has stopped its clock.
UNTIMED = "tls-records"
KEYS = {"a.test": (1024, 1024), "b.test": (1024, 512, 512)}  # by the bits of their primes
CLASSES = "keys of two primes and of three"


@dataclass(frozen=True)
class Server:
    """One process, or one for each class."""

    commands: Sequence[Command]
    ports: Sequence[int]


# Makes a server, protected or not, in a folder and with a kind of key.
Maker = Callable[[Path, str, bool], Server]


def _nginx(folder: Path, key: str, protected: bool) -> Server:
    site = servers.nginx_site(folder, key=key)
    if key == "rsa":
        _add_two_keys(folder, site.tls_port)
    return Server([site.command], [site.tls_port])


def _write_rsa_key(path: Path, prime_bits: Sequence[int]) -> None:
    """As PKCS #1 lays it out. OpenSSL itself makes primes of one size only."""
    while True:
        command = ["openssl", "prime", "-generate", "-bits"]
        p, q, *others = primes = [int(output([*command, bits])) for bits in prime_bits]
        order = math.lcm(*(prime - 1 for prime in primes))
        if math.prod(primes).bit_length() == sum(prime_bits) and order % EXPONENT:
            break
    d = pow(EXPONENT, -1, order)
    numbers = [len(others), math.prod(primes), EXPONENT, d, p, q, d % (p - 1), d % (q - 1)]
    sections = {"key": [*numbers, pow(q, -1, p)]}
    if others:
        (r,) = others
        sections["third"] = [r, d % (r - 1), pow(p * q, -1, r)]
    text = "asn1 = SEQUENCE:key\n"
    for name, values in sections.items():
        text += f"[{name}]\n" + "".join(f"n{i} = INTEGER:{n}\n" for i, n in enumerate(values))
        if others and name == "key":
            text += "others = SEQWRAP,SEQUENCE:third\n"
    layout, der = path.with_suffix(".cnf"), path.with_suffix(".der")
    layout.write_text(text)
    output(["openssl", "asn1parse", "-genconf", layout, "-noout", "-out", der])
    output(["openssl", "pkey", "-inform", "DER", "-in", der, "-out", path])


def _key_pair(folder: Path, name: str) -> tuple[Path, Path]:
    """Both keys have one size. The second has three primes, and is faster."""
    key, certificate = (folder.parent / f"{name}.{kind}" for kind in ("key", "crt"))
    if not key.exists():
        _write_rsa_key(key, KEYS[name])
        output(
            ["openssl", "req", "-x509", "-subj", f"/CN={name}", "-key", key, "-out", certificate]
        )
    return certificate, key


def _add_two_keys(folder: Path, port: int) -> None:
    blocks = ""
    for name in KEYS:
        certificate, key = _key_pair(folder, name)
        blocks += f"""server {{
            listen 127.0.0.1:{port} ssl;
            server_name {name};
            ssl_certificate {certificate};
            ssl_certificate_key {key};
        }}"""
    configuration = folder / "nginx.conf"
    configuration.write_text(configuration.read_text().rstrip().removesuffix("}") + blocks + "}")


def _example(folder: Path, key: str, protected: bool) -> Server:
    if key == "rsa":
        pairs = [_key_pair(folder, name) for name in KEYS]
    else:
        pairs = [(servers.nginx_site(folder, key=key).certificate, folder / "key.pem")]
    program = [built("../examples/tls-server"), *["--unprotected"] * (not protected)]
    ports = [servers.free_port() for _ in pairs]
    return Server([[*program, *pair, port] for pair, port in zip(pairs, ports, strict=True)], ports)


def _train(setting: Setting, server: Server, profile: Future[Any]) -> None:
    """With the usual key, which is the slower."""
    while not profile.done() and not servers.is_listening(server.ports[0]):
        time.sleep(0.01)
    rows([built("bench-handshakes"), setting.seconds(PROFILE_S), 1, server.ports[0]])


def _profile(setting: Setting, server: Server, keys: Mapping[str, str]) -> dict[str, plans.Work]:
    over, command = threading.Event(), on_timed_cpu(server.commands[0])
    with ThreadPoolExecutor(1) as pool:
        recorded = pool.submit(sampling.profile_work, command, setting.policy(keys), over.is_set)
        try:
            _train(setting, server, recorded)
        finally:
            over.set()
        work = recorded.result()
    places = work.samples["section"]
    return {
        name: replace(work, samples=work.samples[places == i]) for i, name in enumerate(keys, 1)
    }


def _released_policy(setting: Setting, server: Server, keys: Mapping[str, str]) -> Path:
    command, stop = on_timed_cpu(server.commands[0]), setting.folder / "profiler.pid"
    with ThreadPoolExecutor(1) as pool:
        policy = pool.submit(release.profiled, setting, keys, command, stop)
        try:
            _train(setting, server, policy)
        finally:
            if not policy.done():
                os.kill(int(stop.read_text()), signal.SIGTERM)
        return policy.result()


def _compare(
    setting: Setting,
    sites: Mapping[str, Server],
    environments: Mapping[str, Sequence[str]],
    client: Command,
    policy: Path,
) -> tuple[list[sampling.Rows], Figure]:
    """The rows of each set of fresh servers, and the share of overtimes under `policy`."""
    runs, counters = [], np.zeros(len(COUNTERS))
    for _ in setting.repeat(PROCESSES):
        with contextlib.ExitStack() as stack:
            for method, site in sites.items():
                for words, port in zip(site.commands, site.ports, strict=True):
                    command = on_timed_cpu(["env", *environments[method], *words])
                    stack.enter_context(servers.running(muffled(command), port))
            ports = ("/".join(map(str, site.ports)) for site in sites.values())
            runs.append(rows([*client, *ports]))
            status = json.loads(output([FIXEDTIME, "status", "--json"]))["processes"]
        mine = (i for each in status if each["policy"] == str(policy) for i in each["intervals"])
        counters += np.sum([[each[c] for c in COUNTERS] for each in mine], axis=0)
    return runs, single(counters[0] / counters[1], "share")


def _under(libraries: object, policy: Path) -> list[str]:
    helper = f"LD_PRELOAD={libraries}/{HELPER.name}"
    return [helper, f"LD_LIBRARY_PATH={libraries}", f"FIXEDTIME_POLICY={policy}"]


def _handshakes(
    setting: Setting, make: Maker, key: str, keys: Mapping[str, str], goal: Goal
) -> Result:
    def fresh(protected: bool) -> Server:
        return make(Path(tempfile.mkdtemp(dir=setting.folder)), key, protected)

    judged = bool(goal.classes)
    works = _profile(setting, fresh(True), keys)
    chosen = {section: sampling.plan(works[section], setting.asked_rate) for section in keys}
    policy = setting.policy({s: f"{keys[s]}\n{sampling.spelled(chosen[s])}" for s in keys})
    environments = {"none": [], "fixedtime": _under(HELPER.parent, policy)}
    if judged and release.libraries():
        released = _released_policy(setting, fresh(True), keys)
        environments[release.NAME] = _under(release.libraries(), released)
    sites = {method: fresh(method != "none") for method in environments}
    client = [built("bench-handshakes"), setting.seconds(9 if judged else 2), 1 + judged]
    timed = [name for name in keys if name != UNTIMED]
    spread_ns = sum(high - mean for mean, high in (sampling.unstalled(works[s]) for s in timed))
    result, floors = Result({}), []
    for load in setting.loads if judged else ["idle"]:
        with sampling.neighbour(load):
            runs, overtimes = _compare(setting, sites, environments, client, policy)
        both = Comparison(list(sites), runs, load)
        # The cost is that of the usual key.
        usual = replace(both, runs=[run[run["class"] == 0] for run in runs]) if judged else both
        lines: list[Line] = [usual.cost(method) for method in sites]
        lines[1]["overtimes"] = overtimes
        result.tables["methods" if load == "idle" else load] = lines
        floors.append(1 + spread_ns / float(np.median(usual.each("none"))))
        cost, limit = usual.ratio("fixedtime"), goal.limit(floors[0])
        for line, method in zip(lines, sites if judged else (), strict=False):
            line["verdict"] = both.verdict(method)
        plain = Target(goal.work, cost, "at most", limit)
        result.targets.append(both.target(goal.work, cost, limit) if judged else plain)
    result.tables["profile"] = [{"section": s, **sampling.percentiles(works[s])} for s in timed]
    result.summary = summarise(
        result, goal, sum(chosen[s].main.budget_ns for s in timed), floors[0]
    )
    budgets = "; ".join(line for s in timed for line in sampling.spelled(chosen[s]).splitlines())
    result.notes += [
        f"The classes are {CLASSES}." if judged else "No verdict: one key makes no two classes.",
        f"The profiler's budgets: {budgets}. The floor, {floors[0]:.2f}, adds the work's 99th "
        "percentile with no stall, less its mean, to a handshake.",
    ]
    return result


def _nginx_row(setting: Setting, key: str, ratio: float, paper: str) -> Result:
    work, classes = f"nginx handshake, {key.upper()}", CLASSES * (key == "rsa")
    goal = Goal(work, ratio, classes, paper, yields_to_floor=False)
    return _handshakes(setting, _nginx, key, {"sign": "preset = openssl-sign"}, goal)


def _example_row(setting: Setting, key: str) -> Result:
    sections = dict.fromkeys(("tls-hello", "tls-keys", "tls-records"), "")
    work, classes = f"The example server's handshake, {key.upper()}", CLASSES * (key == "rsa")
    goal = Goal(work, 1.25, classes, "1.05", yields_to_floor=False)
    return _handshakes(setting, _example, key, sections, goal)


def nginx_rsa(setting: Setting) -> Result:
    """A TLS 1.2 handshake with nginx, its RSA signature protected"""
    return _nginx_row(setting, "rsa", 1.1, "1.01")


def nginx_ecdsa(setting: Setting) -> Result:
    """A TLS 1.2 handshake with nginx, its ECDSA signature protected"""
    return _nginx_row(setting, "ecdsa", 1.03, "1.02")


def server_rsa(setting: Setting) -> Result:
    """An RSA handshake with the example server, its whole state machine protected"""
    return _example_row(setting, "rsa")


def server_ecdsa(setting: Setting) -> Result:
    """An ECDSA handshake with the example server, its whole state machine protected"""
    return _example_row(setting, "ecdsa")
