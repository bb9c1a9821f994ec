"""The command line and the table that the benchmarks share."""

import argparse
import fnmatch
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from rig import Failure, raise_open_file_limit

TOP = Path(__file__).resolve().parents[2]


@dataclass
class Line:
    """One figure. The target is (">=" or "<=", bound), on the ratio if there is one."""

    row: str
    what: str
    value: float = None
    unit: str = ""
    target: tuple = None
    rival: str = ""
    theirs: float = None
    ratios: list = None
    higher_wins: bool = True
    trouble: str = ""  # "FAILED: why", or "not run: why"

    def judged(self):
        return statistics.median(self.ratios) if self.ratios else self.value

    def verdict(self):
        if self.trouble:
            return self.trouble
        words = []
        if self.target:
            relation, bound = self.target
            met = self.judged() >= bound if relation == ">=" else self.judged() <= bound
            words.append("met" if met else "MISSED")
        if self.ratios and self.higher_wins is not None:
            words.append("ahead" if (self.judged() >= 1) == self.higher_wins else "behind")
        return ", ".join(words)

    def cells(self):
        def amount(value):
            return "" if value is None else f"{number(value)} {self.unit}".strip()

        ratio = ""
        if self.ratios:
            ratio = f"{number(self.judged())} ({number(min(self.ratios))}..{number(max(self.ratios))})"
        target = f"{self.target[0]} {self.target[1]:g}" if self.target else ""
        return [self.row, self.what, amount(self.value), self.rival, amount(self.theirs), ratio,
                target, self.verdict()]


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def paired(row, what, ours, theirs, **fields):
    """A line from two lists of figures, in which each pair was measured in the same round."""
    return Line(row, what, statistics.median(ours), theirs=statistics.median(theirs),
                ratios=[a / b for a, b in zip(ours, theirs)], **fields)


def interleave(rounds, runs):
    """Calls each of `runs`, a dict, once a round, backwards every other time. Returns lists."""
    results = {name: [] for name in runs}
    for index in range(rounds):
        for name in list(runs)[::-1 if index % 2 else 1]:
            results[name].append(runs[name]())
    return results


def print_table(lines):
    table = [["row", "measure", "Ringpost", "against", "theirs", "ratio (range)", "target", ""]]
    table += [line.cells() for line in lines]
    widths = [max(len(cells[i]) for cells in table) for i in range(len(table[0]) - 1)] + [0]
    for cells in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths)).rstrip())
    for title, word in ("Targets missed", "MISSED"), ("Losses", "behind"), ("Failed", "FAILED"):
        found = dict.fromkeys(f"{line.row} ({line.rival})" if line.rival else line.row
                              for line in lines if word in line.verdict())
        if found or word == "MISSED":
            print(f"\n{title}: {', '.join(found) or 'none'}")


def positive(kind):
    def above_zero(text):
        if not 0 < kind(text) < 1e6:
            raise ValueError(text)
        return kind(text)
    return above_zero


def make_parser(description, rows, rounds, seconds, lab=False):
    parser = argparse.ArgumentParser(description=description, epilog="rows: " + " ".join(rows))
    parser.add_argument("rows", nargs="*", metavar="ROW",
                        help="a row's name, or a part of it; * is a wildcard (default: all)")
    parser.add_argument("-b", "--build", type=lambda text: Path(text).resolve(),
                        default=TOP / "build", help="the build directory (default: build)")
    parser.add_argument("-r", "--rounds", type=positive(int), default=rounds,
                        help=f"runs of each measurement (default: {rounds})")
    parser.add_argument("-s", "--seconds", type=positive(float), default=seconds,
                        help=f"the length of a timed run (default: {seconds})")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    if lab:
        parser.add_argument("--guest", action="store_true", help="this is a lab guest; do not boot one")
    return parser


def busy_processors():
    def idle_s():
        return float(Path("/proc/uptime").read_text().split()[1])

    before = idle_s()
    time.sleep(0.5)
    return os.cpu_count() - (idle_s() - before) / 0.5


def parse(parser, rows):
    """Returns the options, whose `rows` are the full names of those chosen."""
    def matches(pattern):
        return [pattern] if pattern in rows else fnmatch.filter(rows, f"*{pattern}*")

    options = parser.parse_args()
    for pattern in options.rows:
        if not matches(pattern):
            parser.error(f"no row matches {pattern}; they are {' '.join(rows)}")
    chosen = {row for pattern in options.rows or [""] for row in matches(pattern)}
    options.rows = [row for row in rows if row in chosen]
    if not os.access(options.build / "tests/bench/bench-ringpost", os.X_OK):
        parser.error(f"{options.build} has no benchmarks; run ./quickstart demo, or give --build")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the daemons are stopped
    raise_open_file_limit()
    options.busy = busy_processors()
    return options


def attempt(row, measure, *arguments):
    """The lines of one row. A failure is a line too, so that the other rows still run."""
    print(f"measuring {row}", file=sys.stderr, flush=True)
    try:
        return list(measure(row, *arguments))
    except Failure as failure:
        print(failure, file=sys.stderr)
        return [Line(row, "", trouble=f"FAILED: {str(failure).splitlines()[0]}")]


def in_lab(script, provider, rows, options, guests=1, more=(), round_s=30):
    """The lines of `script`. All rows share one boot, since speeds differ from one boot to the next."""
    limit_s = 300 + int(options.rounds * len(rows) * (round_s + 6 * options.seconds))
    command = [TOP / "tests/lab/rdma-lab", "-n", guests, "-p", provider, "-t", limit_s,
               sys.executable, "-B", Path(script).resolve(), "--guest", "--json", "-b", options.build,
               "-r", options.rounds, "-s", options.seconds, *more, *rows]
    lines = []
    with subprocess.Popen(map(str, command), cwd=options.build, stdout=subprocess.PIPE,
                          text=True) as lab:
        for text in lab.stdout:
            if "[{" in text:
                lines += [Line(**fields) for fields in json.loads(text[text.index("[{"):])]
            else:
                print(text, end="", file=sys.stderr)
    trouble = "not run: the lab cannot run" if lab.returncode == 77 else "FAILED: the lab stopped"
    return lines or [Line(row, "", trouble=trouble) for row in rows]


def finish(options, lines):
    """A missed target is a result. Only a measurement that failed sets the exit status."""
    if options.json:
        print(json.dumps([asdict(line) for line in lines]))
    else:
        print_table(lines)
        if options.busy > 0.3:
            print(f"\nOther work kept {options.busy:.1f} processors busy at the start, "
                  "so do not trust the timings.")
    sys.exit(any(line.trouble.startswith("FAILED") for line in lines))
