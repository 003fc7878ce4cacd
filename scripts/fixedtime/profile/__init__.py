# SPDX-License-Identifier: MIT
"""Times intervals on test inputs, and sizes their budgets."""
