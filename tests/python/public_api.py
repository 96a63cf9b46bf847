"""Lists the public API, a line for each name. After an addition, record it again:

python tests/python/public_api.py > tests/public_api.txt
"""

import enum
import inspect
import re
import subprocess

import einsmith as es
from einsmith._cli.main import make_parser
from support import ROOT

PRIVATE_SCOPES = re.compile(r"\b(api|detail|language|runtime)::")
NOT_NAMES = "__anon", "ESBLAS_DECLARE", "ESBLAS_FOR", "EINSMITH_"


def parameters_of(function):
    """Their names and defaults. Those of native functions are in their docstrings."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        first_line = (function.__doc__ or "").split("\n")[0]
        found = re.match(r"\w+(\(.*\)) ->", first_line)
        return (
            re.sub(r": [\w. |\[\]]+?(?= =|,|\))", "", found[1]).replace(" = ", "=") if found else ""
        )
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def python_names(name, thing):
    if inspect.ismodule(thing):
        members = getattr(thing, "__all__", None) or [n for n in dir(thing) if n[0] != "_"]
        for member in members:
            yield from python_names(f"{name}.{member}", getattr(thing, member))
    elif inspect.isclass(thing) and issubclass(thing, enum.Enum):
        yield from (f"{name}.{key} = {one.value!r}" for key, one in thing.__members__.items())
    elif inspect.isclass(thing):
        yield name
        own = (base for base in thing.__mro__ if base.__module__.startswith("einsmith"))
        for member in {member for base in own for member in vars(base)}:
            if member[0] != "_" or member == "__init__":
                yield from python_names(f"{name}.{member}", getattr(thing, member))
    else:
        yield name + (parameters_of(thing) if callable(thing) else "")


def command_names():
    [commands] = [action.choices for action in make_parser()._actions if action.choices]
    for name, parser in commands.items():
        yield from (f"einsmith {name} {flag}" for flag in parser._option_string_actions)


def reserved_lines(header):
    """The numbers of those in a paragraph that is marked as the library's own."""
    is_reserved = False
    for number, line in enumerate(header.read_text().splitlines(), 1):
        is_reserved = "For the library's use" in line or (is_reserved and line != "")
        if is_reserved:
            yield number


def c_names():
    """Macros make the names of BLAS's routines, so tests/blas/check-exports lists those."""
    headers = [*ROOT.glob("include/**/*.h"), *ROOT.glob("compat/*/include/**/*.h")]
    reserved = {f"{header}:{number}" for header in headers for number in reserved_lines(header)}
    command = [
        *("ctags-universal", "-x", "--language-force=C++", "--kinds-C++=cefgmpstv", "--sort=no"),
        *("-D", "EINSMITH_EXPORT=", "-D", "ESBLAS_ENUM=enum", "--_xformat=%F:%n|%a|%p|%s|%N%S"),
    ]
    listing = subprocess.run([*command, *headers], capture_output=True, text=True, check=True)
    rows = [line.split("|", 4) for line in listing.stdout.splitlines()]
    hidden = tuple(
        f"{scope}::{name.removesuffix('-')}::"
        for _, access, _, scope, name in rows
        if access == "private"
    )
    for place, access, scope_kind, scope, name in rows:
        unnamed = "(unnamed struct)::" if scope_kind == "struct" else ""
        scope = "" if scope in ("", "-") else re.sub(r"__anon\w+::", unnamed, scope + "::")
        if place in reserved or access == "private" or scope_kind == "function":
            continue
        if scope.startswith(hidden) or PRIVATE_SCOPES.search(scope) or name.startswith(NOT_NAMES):
            continue
        yield scope + name.removesuffix("-")


def public_api():
    return sorted({*python_names("einsmith", es), *command_names(), *c_names()})


if __name__ == "__main__":
    print(*public_api(), sep="\n")
