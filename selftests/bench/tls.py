# SPDX-License-Identifier: MIT
"""TLS handshakes with a protected server, interleaved with those of an unprotected one."""

import contextlib
import json
import math
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bench import sampling
from bench.latency import FLOOR_QUANTILE, LOOSE_RATE, Comparison, Goal, limit_for
from bench.results import Figure, Line, Result, Target, single
from bench.sampling import Command, Setting, built, muffled, on_timed_cpu, output, rows
from fixedtime.profile import budgets, plans
from harness import servers
from harness.hooking import HELPER
from harness.support import FIXEDTIME

PROFILE_S = 5
PROCESSES = 3
EXPONENT = 65537
COUNTERS = ("overtimes", "calls")
# The closing alert is handled after the client has stopped its clock.
UNTIMED = "tls-records"


@dataclass(frozen=True)
class Server:
    command: Command
    port: int


# Makes a server, protected or not, in a folder and with a kind of key.
Maker = Callable[[Path, str, bool], Server]


def _nginx(folder: Path, key: str, protected: bool) -> Server:
    site = servers.nginx_site(folder, key=key)
    if key == "rsa":
        _add_two_keys(folder, site.tls_port)
    return Server(site.command, site.tls_port)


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


def _add_two_keys(folder: Path, port: int) -> None:
    """Keys of one size, for the client's two names. The second has three primes, and is faster."""
    blocks = ""
    for name, prime_bits in (("a.test", (1024, 1024)), ("b.test", (1024, 512, 512))):
        key, certificate = (folder.parent / f"{name}.{kind}" for kind in ("key", "crt"))
        if not key.exists():
            _write_rsa_key(key, prime_bits)
            files = ["-key", key, "-out", certificate]
            output(["openssl", "req", "-x509", "-subj", f"/CN={name}", *files])
        blocks += f"""server {{
            listen 127.0.0.1:{port} ssl;
            server_name {name};
            ssl_certificate {certificate};
            ssl_certificate_key {key};
        }}"""
    configuration = folder / "nginx.conf"
    configuration.write_text(configuration.read_text().rstrip().removesuffix("}") + blocks + "}")


def _example(folder: Path, key: str, protected: bool) -> Server:
    site = servers.nginx_site(folder, key=key)
    options = [] if protected else ["--unprotected"]
    arguments = [site.certificate, folder / "key.pem", site.tls_port]
    return Server([built("../examples/tls-server"), *options, *arguments], site.tls_port)


def _profile(setting: Setting, server: Server, keys: Mapping[str, str]) -> dict[str, plans.Work]:
    seconds, client = setting.seconds(PROFILE_S), built("bench-handshakes")
    over, command = threading.Event(), on_timed_cpu(server.command)
    with ThreadPoolExecutor(1) as pool:
        recorded = pool.submit(sampling.profile_work, command, setting.policy(keys), over.is_set)
        try:
            while not recorded.done() and not servers.is_listening(server.port):
                time.sleep(0.01)
            rows([client, seconds, 1, server.port])
        finally:
            over.set()
        work = recorded.result()
    places = work.samples["section"]
    return {
        name: replace(work, samples=work.samples[places == i]) for i, name in enumerate(keys, 1)
    }


def _compare(
    setting: Setting, sites: Mapping[str, Server], policies: Mapping[str, Path], client: Command
) -> tuple[list[sampling.Rows], dict[str, Figure]]:
    """The rows of each set of fresh servers, and each policy's share of overtimes."""
    runs, counters = [], {method: np.zeros(len(COUNTERS)) for method in policies}
    for _ in setting.repeat(PROCESSES):
        with contextlib.ExitStack() as stack:
            for method, site in sites.items():
                preload = [f"LD_PRELOAD={HELPER}", f"FIXEDTIME_POLICY={policies.get(method)}"]
                command = on_timed_cpu(["env", *preload * (method in policies), *site.command])
                stack.enter_context(servers.running(muffled(command), site.port))
            runs.append(rows([*client, *(site.port for site in sites.values())]))
            status = json.loads(output([FIXEDTIME, "status", "--json"]))["processes"]
        for method, policy in policies.items():
            mine = (
                i for each in status if each["policy"] == str(policy) for i in each["intervals"]
            )
            counters[method] += np.sum([[each[c] for c in COUNTERS] for each in mine], axis=0)
    return runs, {
        method: single(late / calls, "share") for method, (late, calls) in counters.items()
    }


def _spread_ns(work: plans.Work) -> float:
    ns = budgets.charged(work.samples, False, 0)[work.samples["key_step"] == 0]
    return float(np.quantile(ns, FLOOR_QUANTILE) - ns.mean())


def _handshakes(
    setting: Setting, make: Maker, key: str, keys: Mapping[str, str], goal: Goal
) -> Result:
    def fresh(protected: bool) -> Server:
        return make(Path(tempfile.mkdtemp(dir=setting.folder)), key, protected)

    judged = make is _nginx and key == "rsa"
    works = _profile(setting, fresh(True), keys)
    rates = {"fixedtime": setting.asked_rate, f"rate-{LOOSE_RATE:g}": LOOSE_RATE}
    chosen = {m: {s: sampling.plan(works[s], rate) for s in keys} for m, rate in rates.items()}
    policies = {
        method: setting.policy({s: f"{keys[s]}\n{sampling.spelled(each[s])}" for s in keys}, method)
        for method, each in chosen.items()
    }
    sites = {method: fresh(method != "none") for method in ("none", *rates)}
    client = [built("bench-handshakes"), setting.seconds(10 if judged else 2), 1 + judged]
    timed = [name for name in keys if name != UNTIMED]
    result, limit = Result({}), None
    for load in setting.loads if judged else ["idle"]:
        with sampling.neighbour(load):
            runs, overtimes = _compare(setting, sites, policies, client)
        both = Comparison(list(sites), runs, load)
        # The cost is that of the usual key.
        usual = replace(both, runs=[run[run["class"] == 0] for run in runs]) if judged else both
        lines: list[Line] = [usual.cost(m) | {"overtimes": overtimes.get(m, "")} for m in sites]
        result.tables["methods" if load == "idle" else load] = lines
        if limit is None:
            floor = Figure.of(
                1 + sum(_spread_ns(works[s]) for s in timed) / usual.each("none"), "×"
            )
            limit = limit_for(goal, floor)
            result.tables["floor"] = [{"load": load, "floor": floor}]
        if not judged:
            result.targets.append(Target(goal[0], usual.ratio("fixedtime"), "at most", limit))
            result.notes.append("No verdict: this server has one key, so no two classes.")
            continue
        for line, method in zip(lines, sites, strict=True):
            line["verdict"] = both.verdict(method)
        result.targets.append(both.target(goal[0], usual.ratio("fixedtime"), limit))
    budget = "; ".join(sampling.spelled(chosen["fixedtime"][s]).strip() for s in timed)
    result.notes.append(
        f'"fixedtime" has the profiler\'s budgets: {"; ".join(budget.splitlines())}. '
        "The floor adds the protected work's 99th percentile, less its mean, to a handshake."
    )
    return result


def _nginx_row(setting: Setting, key: str) -> Result:
    goal = f"nginx handshake, {key.upper()}", 1.15 if key == "rsa" else 1.03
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
