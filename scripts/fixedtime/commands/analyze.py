# SPDX-License-Identifier: MIT
"""Judge whether a file of timings tells its classes apart.

FILE has the columns "class,ns" with its rows in the order of sampling, or one
column for each class, as tlsfuzzer's timing.csv has. The files of RTLF, SILENT,
mona and Minerva are read as they are.

Exit status: 0 no leak within the stated bound, 1 leak, 2 bad input, 3 inconclusive.
"""

import argparse
import json

from fixedtime import judge_options
from fixedtime.errors import UserError
from fixedtime.units import NS_PER_UNIT

DECIMAL_MARKS = {"point": ".", "comma": ","}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the timings, or - for standard input")
    judge_options.add_options(parser)
    parser.add_argument(
        "--unit",
        choices=NS_PER_UNIT,
        metavar="ns|us|ms|s",
        help="the unit of the times, if the header does not give it",
    )
    parser.add_argument(
        "--decimal", choices=DECIMAL_MARKS, help="the decimal mark, if the file leaves it open"
    )
    parser.add_argument(
        "--class-column", metavar="COLUMN", help="its heading, or its number counted from 1"
    )
    parser.add_argument(
        "--time-column",
        action="append",
        default=[],
        metavar="COLUMN",
        help="likewise; repeat it if each class has a column of its own",
    )
    parser.add_argument(
        "--interleaved",
        action="store_true",
        help="the classes were sampled in turn, and the rows grouped by class only afterwards",
    )
    parser.add_argument(
        "--processes",
        type=int,
        metavar="N",
        help="the file joins this many runs of equal length (default: allow for 32)",
    )


def run(args: argparse.Namespace) -> int:
    from fixedtime import report, timings
    from fixedtime.judge import judge_timings

    bound_ns = judge_options.check_options(args)
    if args.processes is not None and args.processes < 1:
        raise UserError(f"--processes {args.processes} is out of range; give 1 or more")
    path = "/dev/stdin" if args.file == "-" else args.file
    decimal = DECIMAL_MARKS.get(args.decimal)
    samples = timings.read(path, args.unit, decimal, args.class_column, args.time_column)
    if args.interleaved:
        samples = samples.interleaved()
    judgement = judge_timings(samples, bound_ns, processes=args.processes)
    notes = list(samples.notes)
    if judgement.too_rare:
        notes.append(f"classes too rare to judge are left out: {', '.join(judgement.too_rare)}")
    if args.json:
        source = {"file": args.file, "notes": notes}
        print(json.dumps(report.as_record(judgement) | source, indent=2))
    else:
        lines = [f"note: {report.printable(note)}" for note in notes]
        print(*lines, report.as_text(judgement), sep="\n")
    if args.plot:
        from fixedtime.plot import plot

        plot(args.plot, samples, judgement)
    return judgement.verdict.exit_status
