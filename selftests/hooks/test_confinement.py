# SPDX-License-Identifier: MIT
"""An exec at which SELinux or AppArmor would drop the helper does not pass in silence.

A preloaded library stands in for the kernel's files, so no real policy is tested.
"""

import pytest

from harness.hooking import CALLER, HELPER, assert_padded, hook_policy, preloaded
from harness.support import run
from hooks.compiling import compile_c

# The variable KERNEL_x is the content of any such file whose name is x.
KERNEL = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
int open(const char *path, int flags, ...)
{
    char name[64];
    int ends[2];
    if (!strstr(path, "/selinux/") && !strstr(path, "/attr/"))
        return openat(AT_FDCWD, path, flags, 0600);
    snprintf(name, sizeof(name), "KERNEL_%s", strstr(path, "apparmor") ? "aa" : basename(path));
    if (!getenv(name) || socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends))
        return -1;
    write(ends[1], getenv(name), strlen(getenv(name)));
    return ends[0];
}
int access(const char *path, int mode)
{
    return strstr(path, "/apparmor") ? 0 : faccessat(AT_FDCWD, path, mode, 0);
}
ssize_t getxattr(const char *path, const char *name, char *value, size_t size)
{
    return strcmp(name, "security.selinux") ? -1 : snprintf(value, size, "u:r:server_exec_t");
}
"""
SELINUX = {
    "enforce": "1",
    "current": "u:r:script_t",
    "index": "2",
    "create": "u:r:server_t",
    "noatsecure": "18",
    "access": "1ffff ffffffff 0 ffffffff 7 0",
}


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("kernel") / "kernel.so", KERNEL, "-shared", "-w")


def start(folder, kernel, files):
    env = {f"KERNEL_{name}": text for name, text in files.items() if text}
    env |= preloaded(hook_policy(folder, "libsubject.so:subject_add"))
    return run("nice", CALLER, "add", env=env | {"LD_PRELOAD": f"{HELPER} {kernel}"}, status=None)


@pytest.mark.parametrize("change", [{}, {"create": "u:r:script_t", "exec": "u:r:server_t"}])
def test_a_change_of_domain_that_drops_the_helper_is_refused(tmp_path, kernel, change):
    result = start(tmp_path, kernel, SELINUX | change)
    assert result.returncode and not result.stdout and "noatsecure" in result.stderr


@pytest.mark.parametrize(
    "files",
    [
        SELINUX | {"enforce": "0"},
        SELINUX | {"create": "u:r:script_t"},
        SELINUX | {"access": "20000 ffffffff 0 ffffffff 7 0"},
        SELINUX | {"access": "0 ffffffff 0 ffffffff 7 1"},
        {"aa": "unconfined\n"},
    ],
)
def test_an_exec_that_keeps_the_helper_is_silent(tmp_path, kernel, files):
    result = start(tmp_path, kernel, files)
    assert_padded(result)
    assert not result.stderr


@pytest.mark.parametrize("files", [SELINUX | {"create": None}, {"aa": "launcher (enforce)\n"}])
def test_an_exec_whose_outcome_cannot_be_foreseen_gets_a_warning(tmp_path, kernel, files):
    result = start(tmp_path, kernel, files)
    assert_padded(result)
    assert "may run unprotected" in result.stderr
