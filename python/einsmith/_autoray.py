"""What cotengra asks of a back end beyond contractions goes to the library of the arrays."""

from functools import partial

import autoray

OTHERS = "abs array asfortranarray astype empty_like log10 max multiply reshape stack sum"


def _by_argument(name: str, first: object, *others: object, **options: object) -> object:
    model = first[0] if isinstance(first, list | tuple) else first
    library = autoray.infer_backend(model)
    like = "numpy" if library in ("builtins", "einsmith") else library
    return autoray.do(name, first, *others, like=like, **options)


for _name in OTHERS.split():
    autoray.register_function("einsmith", _name, partial(_by_argument, _name))
