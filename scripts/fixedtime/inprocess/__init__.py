# SPDX-License-Identifier: MIT
"""What runs inside a user's Python process. It imports nothing of the command."""
