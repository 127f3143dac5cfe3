"""Train what one of the papers' tables needs, and print our figures beside the published ones."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from data_tools.files import expanded, written_whole
from tinymatch import backend
from tinymatch.command_line import Parser, exit_status
from tinymatch.errors import TinymatchError
from tinymatch.experiments import TABLES, photographs, photographs_report, tadam
from tinymatch.experiments.plotting import plot_results
from tinymatch.experiments.reporting import markdown
from tinymatch.experiments.running import Job, collect, jobs_of, run_jobs
from tinymatch.experiments.table import Table


def make_parser() -> argparse.ArgumentParser:
    parser = Parser("tinymatch reproduce", description=__doc__)
    add = parser.add_argument
    add("table", choices=[*TABLES, "photographs"])
    add("--data", metavar="PATH", help="your copy of the table's data; nothing is written there")
    add("--backend", choices=("numpy", "cupy"), default="numpy")
    add("--quick", action="store_true", help="a few steps of each row, to see that it all runs")
    add("--full", action="store_true", help="tadam: the paper's ResNet-12 recipe, for a GPU")
    add("--only", nargs="+", metavar="ROW", help="run just these rows, or ROW:SEED for one seed")
    add("--out", metavar="DIR", default="runs/reproduce", help="default: runs/reproduce")
    add("--json", action="store_true", help="print JSON, not Markdown")
    return parser


def plan(args: argparse.Namespace) -> Table:
    backend.load(args.backend)
    if args.full and args.table != "tadam":
        raise TinymatchError(f"Only tadam has a --full form: {args.table} is already whole.")
    if args.table == "tadam" and args.backend == "cupy" and not args.full:
        print("On a GPU, --full runs the paper's own recipe.", file=sys.stderr)
    table = tadam.full_table() if args.full else TABLES[args.table]()
    path = expanded(args.data).resolve() if args.data else ""
    return (table.quick() if args.quick else table).with_settings(path=path, backend=args.backend)


def chosen(jobs: list[Job], only: list[str] | None) -> list[Job]:
    names = [{job.row.key, f"{job.row.key}:{job.seed}"} for job in jobs]
    if unknown := set(only or ()).difference(*names):
        keys = ", ".join(dict.fromkeys(job.row.key for job in jobs))
        raise TinymatchError(f"This table has no {min(unknown)!r}. Its rows are: {keys}.")
    return [job for job, name in zip(jobs, names, strict=True) if not only or name & set(only)]


def run(args: argparse.Namespace) -> None:
    out = expanded(args.out)
    if args.table == "photographs":
        if args.only or args.full:
            raise TinymatchError("photographs trains nothing, so it has no rows to choose from.")
        out.mkdir(parents=True, exist_ok=True)
        results = photographs.measure(args.data, args.backend, args.quick)
        text, plot = photographs_report.markdown(results), photographs_report.plot_results(results)
    else:
        table = plan(args)
        run_jobs(chosen(jobs_of(table, out), args.only))
        results = collect(table, out)
        text, plot = markdown(results), plot_results(results)
    save(out / results["table"], results, text, plot)
    print(json.dumps(results) if args.json else text)


def save(stem: Path, results: dict[str, Any], text: str, plot: Figure) -> None:
    for suffix, content in ("json", json.dumps(results, indent=1) + "\n"), ("md", text):
        with written_whole(f"{stem}.{suffix}") as file:
            file.write(content.encode())
    with written_whole(f"{stem}.png") as file:
        plot.savefig(file, format="png", dpi=110)
    print(f"Saved {stem}.json, .md and .png", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    return exit_status(lambda: run(args))


if __name__ == "__main__":
    sys.exit(main())
