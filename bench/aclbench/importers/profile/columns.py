"""The rows of some Arrow columns: all of them, or the distinct ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

_BETWEEN = b"\xff"  # which no UTF-8 text holds


def tuples_of(columns: Iterable[pa.Array]) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_numpy(zero_copy_only=False).tolist() for column in columns), strict=True)


def distinct(columns: Iterable[pa.Array]) -> tuple[list[bytes], npt.NDArray[np.int32]]:
    """A key for each distinct row of texts, in the order in which they come, and each row's place there."""
    parts = (column.view(pa.binary()) for column in columns)
    coded = pc.binary_join_element_wise(*parts, _BETWEEN, null_handling="replace").dictionary_encode()
    return coded.dictionary.to_numpy(zero_copy_only=False).tolist(), np.asarray(coded.indices)


def texts_of(key: bytes) -> list[str]:
    """The row that a key of `distinct` stands for. A null is empty."""
    return [part.decode() for part in key.split(_BETWEEN)]
