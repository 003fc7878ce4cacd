# SPDX-License-Identifier: MIT
"""Takes timings of two classes of input, from a command or a request."""
