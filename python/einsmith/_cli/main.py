"""Reads the command line, and turns every expected failure into one message and an exit status."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import einsmith as es
from einsmith._cli import bench, explain, files, npy, progress
from einsmith._cli.operands import parse_sizes
from einsmith._cli.values import parse_bytes, parse_dtype, parse_optimize

FAILURE = 1
BAD_USAGE = 2
INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_USAGE, f"einsmith: error: {message} (see '{self.prog} --help')\n")


def plan_options(args: argparse.Namespace) -> dict[str, Any]:
    given = {"optimize": args.optimize, "memory_limit": args.memory_limit}
    return {name: value for name, value in given.items() if value is not None}


def run(args: argparse.Namespace) -> None:
    operands = [npy.read(path) for path in args.operands]
    options = {name: getattr(args, name) for name in ("dtype", "order", "casting", "strict")}
    options |= plan_options(args)

    def evaluate() -> Any:
        with progress.bar() as show:
            return es.einsum(args.expression, *operands, progress=show, **options)

    if args.output is None:
        print(evaluate())
        return
    with files.replacing(args.output) as file:
        npy.write(file, evaluate())


def compare(args: argparse.Namespace) -> None:
    sizes = parse_sizes(args.sizes)
    bench.compare(args.expression, sizes, args.dtype, plan_options(args), args.seconds)


def show_plan(args: argparse.Namespace) -> None:
    sizes = parse_sizes(args.sizes)
    options = plan_options(args) | {"order": args.order}
    explain.explain(args.expression, sizes, args.dtype, options, args.measure, args.svg)


def show_info(_: argparse.Namespace) -> None:
    for key, value in es.info().items():
        print(f"{key + ':':19}{' '.join(value) if isinstance(value, list) else value}")


def add_plan_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--optimize",
        type=parse_optimize,
        metavar="ORDER",
        help="a search, such as greedy or optimal, or a path, such as '(1,2),(0,1)'",
    )
    command.add_argument(
        "--memory-limit", type=parse_bytes, metavar="BYTES", help="the most workspace, such as 512M"
    )


def add_sizes(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--sizes", nargs="+", required=True, metavar="LABEL=N", help="such as i=512 j=64 k=512"
    )
    command.add_argument("--dtype", type=parse_dtype, default="float64", help="default: float64")


def make_parser() -> Parser:
    parser = Parser(prog="einsmith", description="Tensor contractions on generated code.")
    parser.add_argument("--version", action="version", version=f"einsmith {es.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    expression_help = "in quotes: subscripts such as 'ij,jk->ik', or a tree: '[0,1],[1,2]->[0,2]'"

    command = commands.add_parser("run", help="evaluate an expression on .npy files")
    command.set_defaults(action=run)
    command.add_argument("expression", help=expression_help)
    command.add_argument("operands", nargs="+", metavar="FILE", help="a .npy file per operand")
    command.add_argument("-o", "--output", metavar="FILE", help="save the result; else print it")
    command.add_argument("--dtype", type=parse_dtype, help="compute in this type, such as float64")
    command.add_argument("--order", choices=["C", "F"], default="C", help="the result's layout")
    command.add_argument(
        "--casting",
        choices=["no", "equiv", "safe", "same_kind", "unsafe"],
        default="safe",
        help="the conversions that --dtype may make (default: safe)",
    )
    command.add_argument("--strict", action="store_true", help="do not broadcast labels of size 1")
    add_plan_options(command)

    command = commands.add_parser("bench", help="time an expression beside NumPy, on random data")
    command.set_defaults(action=compare)
    command.add_argument("expression", help=expression_help)
    add_sizes(command)
    command.add_argument("--seconds", type=float, default=1, help="time for each side (default: 1)")
    add_plan_options(command)

    command = commands.add_parser("explain", help="show how an expression would be evaluated")
    command.set_defaults(action=show_plan)
    command.add_argument("expression", help=expression_help)
    add_sizes(command)
    command.add_argument(
        "--order", choices=["C", "F", "K"], default="K", help="the result's layout"
    )
    command.add_argument("--measure", action="store_true", help="time each step, on random data")
    command.add_argument("--svg", metavar="FILE", help="draw the tree")
    add_plan_options(command)

    command = commands.add_parser("info", help="show the CPU, target and threads in use")
    command.set_defaults(action=show_info)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    # argparse would take the expression '->' for an option.
    args = make_parser().parse_args([f" {w}" if w.startswith("->") else w for w in words])
    try:
        args.action(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python must not flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    except (ValueError, TypeError, MemoryError, OSError, RuntimeError) as error:
        print(f"einsmith: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return FAILURE
    except KeyboardInterrupt:
        print("einsmith: interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0
