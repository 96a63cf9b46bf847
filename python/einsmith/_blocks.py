"""What a block tensor shows of itself."""

from collections.abc import Iterator, Mapping
from typing import Any

from einsmith._native.sparse import BlockTensor

Key = tuple[int, ...]


class Blocks(Mapping[Key, Any]):
    """The blocks that exist, in the order of their keys. An array is made only when asked for."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: BlockTensor) -> None:
        self._tensor = tensor

    def __getitem__(self, key: Key) -> Any:
        if (block := self._tensor._find(key)) is None:
            raise KeyError(key)
        return block

    def __iter__(self) -> Iterator[Key]:
        return iter(self._tensor._keys())

    def __len__(self) -> int:
        return self._tensor._count()

    def __repr__(self) -> str:
        return repr(dict(self))


def describe(tensor: BlockTensor) -> str:
    counts = tuple(map(len, tensor.sections))
    return (
        f"BlockTensor(shape={tensor.shape}, sections={counts}, blocks={tensor._count()}, "
        f"dtype={tensor.dtype})"
    )
