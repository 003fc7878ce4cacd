# SPDX-License-Identifier: MIT
"""Protection against timing and cache side channels."""
