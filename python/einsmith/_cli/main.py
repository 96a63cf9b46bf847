"""Reads the command line, and turns every expected failure into one message and an exit status."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

import einsmith as es
from einsmith._cli import bench, npy

FAILURE = 1
BAD_USAGE = 2
INTERRUPTED = 130

SHORT_DTYPE_NAMES = {
    f"{letter}{bits}": f"{kind}{bits}"
    for letter, kind, widths in [
        ("i", "int", (8, 16, 32, 64)),
        ("u", "uint", (8, 16, 32, 64)),
        ("f", "float", (16, 32, 64)),
        ("c", "complex", (64, 128)),
    ]
    for bits in widths
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_USAGE, f"einsmith: error: {message} (see '{self.prog} --help')\n")


def parse_dtype(name: str) -> np.dtype[Any]:
    """A short name counts bits, as in einsmith's messages: i8 is int8, not NumPy's 8 bytes."""
    try:
        return np.dtype(SHORT_DTYPE_NAMES.get(name, name))
    except (TypeError, ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(f"unknown dtype {name!r}") from None


def run(args: argparse.Namespace) -> None:
    operands = [npy.read(path) for path in args.operands]
    options = {name: getattr(args, name) for name in ("dtype", "order", "casting", "strict")}
    if args.output is None:
        print(es.einsum(args.expression, *operands, **options))
        return
    with npy.replacing(args.output) as file:
        npy.write(file, es.einsum(args.expression, *operands, **options))


def compare(args: argparse.Namespace) -> None:
    bench.compare(args.expression, bench.parse_sizes(args.sizes), args.dtype, args.seconds)


def show_info(_: argparse.Namespace) -> None:
    for key, value in es.info().items():
        print(f"{key + ':':19}{' '.join(value) if isinstance(value, list) else value}")


def make_parser() -> Parser:
    parser = Parser(prog="einsmith", description="Tensor contractions on generated code.")
    parser.add_argument("--version", action="version", version=f"einsmith {es.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    expression_help = "einsum subscripts, in quotes: 'ij,jk->ik'"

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

    command = commands.add_parser("bench", help="time an expression beside NumPy, on random data")
    command.set_defaults(action=compare)
    command.add_argument("expression", help=expression_help)
    command.add_argument(
        "--sizes", nargs="+", required=True, metavar="LABEL=N", help="such as i=512 j=64 k=512"
    )
    command.add_argument("--dtype", type=parse_dtype, default="float64", help="default: float64")
    command.add_argument("--seconds", type=float, default=1, help="time for each side (default: 1)")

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
