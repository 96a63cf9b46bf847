"""Lets threadpoolctl see and limit einsmith's threads."""

import threadpoolctl

from einsmith import _native

if hasattr(threadpoolctl, "register"):  # from version 3.2 on

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "einsmith"
        filename_prefixes = ("_native",)
        check_symbols = ("einsmith_is_here",)  # other packages have modules of that name

        def get_num_threads(self) -> int:
            return _native.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _native.set_num_threads(min(num_threads, 1024))

        def get_version(self) -> str:
            return _native.__version__

    threadpoolctl.register(Controller)
