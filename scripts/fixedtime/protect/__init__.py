# SPDX-License-Identifier: MIT
"""From two classes of input to a policy and a report."""
