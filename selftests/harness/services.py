# SPDX-License-Identifier: MIT
"""A service as systemd would show it, for tests that need no systemd."""

from fixedtime.service.systemd import Service

# What the dynamic loader and the test's own program call.
LOADER_CALLS = """access arch_prctl brk close execve exit_group fstat mmap mprotect munmap
    newfstatat openat pread64 read rseq set_robust_list set_tid_address write"""


def service(*command, **properties):
    words = [str(word) for word in command or ["/bin/cat"]]
    shown = {
        "Id": "app.service",
        "LoadState": "loaded",
        "DevicePolicy": "auto",
        "LimitRTPRIOSoft": "0",
        "ExecStart": f"{{ path={words[0]} ; argv[]={' '.join(words)} ; ignore_errors=no ; }}",
    }
    return Service({key: [value] for key, value in (shown | properties).items()})
