# SPDX-License-Identifier: MIT
"""Real clients shake hands with a protected nginx, and each private-key operation is padded."""

import pytest

from harness.servers import curl, nginx_site, serving, total
from harness.support import run, write_policy

POLICY = """
[sign]
preset = openssl-sign
budget = 30ms

[decrypt]
preset = openssl-decrypt
budget = 30ms
"""


@pytest.mark.parametrize(
    ("key", "version", "cipher", "operation"),
    [
        ("rsa", "1.2", "ECDHE-RSA-AES128-GCM-SHA256", "sign"),
        ("rsa", "1.2", "AES128-GCM-SHA256", "decrypt"),
        ("rsa", "1.3", "DEFAULT", "sign"),
        ("ecdsa", "1.2", "ECDHE-ECDSA-AES128-GCM-SHA256", "sign"),
        ("ecdsa", "1.3", "DEFAULT", "sign"),
    ],
)
def test_each_handshake_pads_one_private_key_operation(tmp_path, key, version, cipher, operation):
    site, policy = nginx_site(tmp_path, key=key, workers=2), write_policy(tmp_path, POLICY)
    address = f"127.0.0.1:{site.tls_port}"
    with serving(site, policy):
        options = [f"-tls{version.replace('.', '_')}", "-cipher", cipher, "-verify_return_error"]
        peer = ["-connect", address, "-CAfile", site.certificate]
        client = run("openssl", "s_client", *peer, *options, "-brief", input="")
        assert f"Protocol version: TLSv{version}" in client.stderr
        assert total(policy, operation) == 1

        options = [f"--tlsv{version}", "--tls-max", version, "--ciphers", cipher]
        assert curl("--cacert", site.certificate, *options, f"https://{address}/open") == 200
        counts = {name: total(policy, name) for name in ("sign", "decrypt")}
        assert counts == {"sign": 0, "decrypt": 0} | {operation: 2}
