"""Lists the public API, a line for each name. After an addition, record it again:

python tests/python/public_api.py > tests/public_api.txt
"""

import enum
import inspect
import re
import subprocess
import tempfile
from pathlib import Path

import einsmith as es
from einsmith._cli.main import make_parser
from support import ROOT

PRIVATE_SCOPES = re.compile(r"\b(api|detail|language|runtime|virtuals)::")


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


def preprocessed(headers):
    """Their own text, with its macros expanded and `#line` directives that say whence it came."""
    folders = [ROOT / "include", *ROOT.glob("compat/*/include")]
    text = subprocess.run(
        ["c++", "-std=c++20", "-E", "-xc++", "-D__attribute__(x)=", "-"]
        + [f"-I{folder}" for folder in folders],
        input="".join(f'#include "{header}"\n' for header in headers),
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    pieces = re.finditer(r'^# (\d+) "(.*)".*\n((?:(?!# \d).*\n)*)', text, re.MULTILINE)
    return "".join(
        f'#line {piece[1]} "{piece[2]}"\n{piece[3]}'
        for piece in pieces
        if Path(piece[2]) in headers
    )


def tags_in(text):
    """Place, access, kind of scope, scope, name, parameters and type, for each declaration."""
    # ctags misreads an enum with a type but no name, and a braced default after a member's name.
    text = re.sub(r"= \w+\{\};", ";", text.replace("enum : int", "enum"))
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as file:
        print(text, file=file, flush=True)
        command = [
            *("ctags-universal", "-x", "--kinds-C++=cefgmpstv", "--sort=no", "--line-directives"),
            *("--_xformat=%F:%n\t%a\t%p\t%s\t%N\t%S\t%t", file.name),
        ]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = (re.sub(r"__anon\w+", "(unnamed)", line).split("\t") for line in listing.splitlines())
    return [["" if field == "-" else field for field in row] for row in rows]


def c_names():
    headers = [*ROOT.glob("include/**/*.h"), *ROOT.glob("compat/*/include/**/*.h")]
    reserved = {f"{header}:{number}" for header in headers for number in reserved_lines(header)}
    tags = tags_in(preprocessed(sorted(headers)))
    hidden = tuple(f"{tag[3]}::{tag[4]}::" for tag in tags if tag[1] == "private")
    for place, access, scope_kind, scope, name, parameters, result in tags:
        scope = "" if not scope or (scope_kind, scope) == ("enum", "(unnamed)") else scope + "::"
        if place in reserved or access == "private" or scope_kind == "function":
            continue
        if scope.startswith(hidden) or PRIVATE_SCOPES.search(scope) or name == "(unnamed)":
            continue
        yield scope + name + parameters + re.sub(r"^\w+:", " -> ", result)


def public_api():
    return sorted({*python_names("einsmith", es), *command_names(), *c_names()})


if __name__ == "__main__":
    print(*public_api(), sep="\n")
