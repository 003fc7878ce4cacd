# SPDX-License-Identifier: MIT
"""The options with which `find` and `protect` say what to trace."""

import argparse


def add_tracing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--inside",
        action="append",
        default=[],
        metavar="LIBRARY",
        help="also trace this library's internals; under Python or Java, trace it at all",
    )
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        metavar="LIBRARY",
        help="trace nothing in this library or program",
    )
