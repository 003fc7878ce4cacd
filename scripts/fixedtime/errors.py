# SPDX-License-Identifier: MIT
"""The error that the command reports without a traceback."""


class UserError(Exception):
    """Bad input or usage: exit status 2. The text names the thing, the cause and the mend."""
