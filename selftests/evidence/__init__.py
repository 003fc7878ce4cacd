# SPDX-License-Identifier: MIT
"""The leak matrix that scripts/evidence runs."""
