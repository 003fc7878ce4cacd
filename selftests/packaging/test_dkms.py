# SPDX-License-Identifier: MIT
"""DKMS skips the kernels that the module does not support, so that their upgrade succeeds."""

import re
import shutil

import pytest

from harness.support import ROOT, run

VERSION = (ROOT / "VERSION").read_text().strip()
NEEDED = re.search('BUILD_EXCLUSIVE_CONFIG="(.*)"', (ROOT / "dkms.conf").read_text())[1].split()

# What a kernel package's hook runs, on private trees.
AUTOINSTALL = """
    mount --bind tree /var/lib/dkms
    trees="--sourcetree $PWD/src --installtree $PWD/modules"
    dkms add $trees "fixedtime/$2"
    dkms autoinstall $trees --kernelver "$1" --kernelsourcedir "$PWD/modules/$1/build"
"""


def autoinstall(folder, release, config):
    """Against headers with which nothing compiles."""
    source, build = folder / f"src/fixedtime-{VERSION}", folder / f"modules/{release}/build"
    shutil.copytree(ROOT / "module", source / "module")
    shutil.copy(ROOT / "dkms.conf", source)
    (folder / "tree").mkdir()
    (build / "include").mkdir(parents=True)
    (build / ".config").write_text("".join(f"{option}=y\n" for option in config))
    (build / "Makefile").write_text(f"modules:\n\ttouch {folder}/tried; false\n")
    command = ["unshare", "-rm", "sh", "-ec", AUTOINSTALL, "sh", release, VERSION]
    result = run(*command, cwd=folder, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, status=None)
    return result, (folder / "tried").exists()


@pytest.mark.parametrize("release", ["6.1.0-40-amd64", "6.12.48+deb13-amd64"])
def test_a_supported_kernel_is_built_for(tmp_path, release):
    result, tried = autoinstall(tmp_path, release, NEEDED)
    assert tried and result.returncode, result


@pytest.mark.parametrize(
    ("release", "config"),
    [
        ("5.10.0-30-amd64", NEEDED),
        ("6.0.0-1-amd64", NEEDED),
        ("99.0.0", NEEDED),
        ("6.1.0-40-amd64", NEEDED[:-1]),
    ],
)
def test_an_unsupported_kernel_is_skipped_and_the_hook_succeeds(tmp_path, release, config):
    result, tried = autoinstall(tmp_path, release, config)
    assert not tried and not result.returncode, result
    assert "fixedtime" in result.stderr


def test_every_file_has_the_same_version():
    assert (ROOT / "debian/changelog").read_text().startswith(f"fixedtime ({VERSION})")
    assert f'PACKAGE_VERSION="{VERSION}"' in (ROOT / "dkms.conf").read_text()
