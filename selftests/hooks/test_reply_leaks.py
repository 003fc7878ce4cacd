# SPDX-License-Identifier: MIT
"""What a client can time of a server under `until = reply`."""

import socket

import pytest

from evidence import sampling, subjects
from harness import servers
from harness.hooking import HOOKS
from harness.leakcheck import assert_bounded, assert_detected, joined
from harness.support import FIXEDTIME, ROOT, run
from hooks.replying import PATIENCE, ask, reply_policy, sample, session

pytestmark = pytest.mark.timing

MS = 1_000_000
WORKS = ("work:0100 write", "work:1100 write")


def time_handler(policy, processes, count):
    def one():
        with session(policy) as (_, client):
            return sample(lambda which: ask(client, WORKS[which]), count)

    return joined(one() for _ in range(processes))


@pytest.mark.parametrize(
    ("processes", "count", "bound_ns"),
    [(2, 600, 250_000), pytest.param(6, 7000, 20_000, marks=pytest.mark.slow)],
)
def test_a_handler_that_replies_itself_shows_no_gap(tmp_path, processes, count, bound_ns):
    at_return = reply_policy(tmp_path, 2 * MS, "", until="return")
    assert_detected("until = return", *time_handler(at_return, 1, 600))
    at_reply = reply_policy(tmp_path, 2 * MS, "")
    timings = time_handler(at_reply, processes, count)
    assert_bounded("until = reply", *timings, bound_ns, processes=processes)


def slapd_command(folder):
    """A directory with the one user alice, whose hash is SHA-512 crypt."""
    root = run(ROOT / "selftests/hooks/unpack-server", "slapd", timeout=600).stdout.strip()
    libraries = f"LD_LIBRARY_PATH={root}/usr/lib/x86_64-linux-gnu"
    slapd = ["env", libraries, f"{root}/usr/sbin/slapd"]
    (folder / "slapd.conf").write_text(
        f"include {root}/etc/ldap/schema/core.schema\nmoduleload {root}/usr/lib/ldap/back_mdb.so\n"
        f"loglevel 0\ndatabase mdb\nsuffix o=test\ndirectory {folder}\n"
    )
    hashed = run("openssl", "passwd", "-6", "the password").stdout.strip()
    entries = "dn: o=test\nobjectClass: organization\no: test\n\n"
    entries += "dn: cn=alice,o=test\nobjectClass: person\ncn: alice\nsn: a\n"
    entries += f"userPassword: {{CRYPT}}{hashed}\n"
    run(*slapd, "-Tadd", "-f", folder / "slapd.conf", input=entries)
    return [*slapd, "-d0", "-f", folder / "slapd.conf"]


def bind_request(user):
    """RFC 4511, 4.2: a simple bind of version 3, with a wrong password."""

    def element(tag, content):
        return bytes([tag, len(content)]) + content

    bind = element(2, b"\3") + element(4, b"cn=%b,o=test" % user) + element(0x80, b"wrong")
    return element(0x30, element(2, b"\1") + element(0x60, bind))


def time_binds(slapd, policy, processes, count):
    requests = [bind_request(b"alice"), bind_request(b"bobby")]
    invalid_credentials = b"\x0a\x01\x31"

    def one():
        port = servers.free_port()
        protect = [FIXEDTIME, "run", "--policy", policy, "--"] if policy else []
        command = [*slapd[:2], *protect, *slapd[2:], "-h", f"ldap://127.0.0.1:{port}/"]
        with (
            servers.running(command, port),
            socket.create_connection(("127.0.0.1", port), PATIENCE) as client,
        ):
            timings = sample(lambda which: ask(client, requests[which], invalid_credentials), count)
            assert not policy or servers.total(policy, "test", "unheld") == 0
            return timings

    return joined(one() for _ in range(processes))


@pytest.mark.slow
def test_openldaps_known_and_unknown_entries_differ_by_under_50_us(tmp_path):
    slapd = slapd_command(tmp_path)
    assert_detected("unprotected", *time_binds(slapd, None, 1, 300))
    policy = reply_policy(tmp_path, 8 * MS, "stalls = absorb", hook="slapd:fe_op_bind")
    assert_bounded("until = reply", *time_binds(slapd, policy, 3, 1000), 50_000, processes=3)


def time_pam(folder, until):
    subject = subjects.pam(subjects.PAM_MODULE, "pam_sm_authenticate")
    policy = reply_policy(folder, 8 * MS, "", until=until, hook=subject.hook)
    subject.command(True, folder)  # writes the users and the service
    command = [FIXEDTIME, "run", "--policy", policy, "--", HOOKS / "pam_reply", folder, 3000]
    return joined(sampling.parse(*sampling.run(command, 0, policy)) for _ in range(3))


@pytest.mark.slow
def test_pams_tail_after_the_module_is_inside_the_pad(tmp_path):
    """What is left is in the kernel's own path from the write to the wire."""
    assert_bounded("until = reply", *time_pam(tmp_path, "reply"), 5000, processes=3)
    assert_detected("until = return", *time_pam(tmp_path, "return"))
