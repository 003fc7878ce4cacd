# SPDX-License-Identifier: MIT
"""Suggest which function to protect.

Runs your program with its functions timed, on two classes of input, and ranks
the functions whose time differs. Each value of --classes replaces {} in turn.
With --url, CMD is a server: find starts it, sends the requests and stops it.

  fixedtime find --classes short.key long.key -- ./sign {}
  fixedtime find --classes alice bobby --url http://127.0.0.1:8080/ --user '{}:wrong' \\
      -- nginx -c /srv/test.conf

Exit status: 0 a hook is suggested, 2 bad input, 3 nothing to suggest.
"""

import argparse
import json
import sys

from fixedtime.errors import UserError
from fixedtime.find.options import add_tracing_options
from fixedtime.measure import options

# With fewer, even the clearest difference cannot reach the judge's significance.
MIN_SAMPLES = 50


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_options(parser, samples=300)
    add_tracing_options(parser)
    parser.add_argument("--top", type=int, default=20, metavar="N", help="rows shown (default 20)")
    parser.add_argument("--json", action="store_true", help="print every finding as JSON")


def run(args: argparse.Namespace) -> int:
    from fixedtime.find import report
    from fixedtime.find.search import search
    from fixedtime.measure.answers import check_expectations

    options.check_options(args)
    if not args.command:
        raise UserError("find must start the server to trace it; give its command after --")
    if args.samples < MIN_SAMPLES:
        raise UserError(f"--samples {args.samples} can show nothing; give at least {MIN_SAMPLES}")
    check_expectations(args)
    found, names = search(args, args.samples), options.class_names(args)

    if args.json:
        counts = {"classes": names, "traced": found.traced, "too_brief": found.too_brief}
        record = report.as_record(found.ranking) | counts | found.answers.as_record()
        print(json.dumps(record, indent=2))
    else:
        brief = f" and left out {found.too_brief} too brief to time" if found.too_brief else ""
        print(*found.answers.lines(), sep="\n")
        print(f"Traced {found.traced:,} functions over {2 * args.samples:,} samples{brief}.")
        print(report.as_text(found.ranking, names, args.top))
    if doubt := found.answers.doubt():
        print(f"fixedtime: warning: {doubt}", file=sys.stderr)
    return 0 if found.ranking.suggestions else 3
