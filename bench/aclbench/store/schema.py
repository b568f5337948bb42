"""The columns of stored rows and samples, and their types in pandas."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from aclbench.errors import all_legible

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

_ROWS_AT_ONCE = 1000
# The column of each pipe's busy share in a profile, and the pipe's name for people.
PIPES = {
    f"{name.lower()}_share": name for name in ("MAC", "vector", "scalar", "MTE1", "MTE2", "MTE3", "fixpipe")
}


def _fields(kind: pa.DataType, names: str) -> list[pa.Field]:
    return [pa.field(name, kind) for name in names.split()]


ROWS = pa.schema(
    [
        *_fields(pa.string(), "run_id"),
        *_fields(pa.timestamp("us", tz="UTC"), "time"),
        *_fields(pa.string(), "source backend soc family"),
        *_fields(pa.int64(), "device"),
        *_fields(pa.string(), "case_id op api"),
        *_fields(pa.bool_(), "inplace"),
        *_fields(pa.string(), "dtype out_dtype shape"),
        *_fields(pa.int64(), "numel"),
        *_fields(pa.string(), "layout attrs cache status reason flags"),
        *_fields(pa.float64(), "query_us query_lo_us query_hi_us query_miss_us"),
        *_fields(pa.float64(), "launch_us launch_lo_us launch_hi_us query_event_us launch_event_us"),
        *_fields(pa.float64(), "device_us device_lo_us device_hi_us device_min_us"),
        *_fields(pa.int64(), "rounds samples launches workspace_bytes bytes"),
        *_fields(pa.float64(), "gbps peak_gbps"),
        *_fields(pa.string(), "peak_source"),
        *_fields(pa.float64(), "peak_share"),
        *_fields(pa.int64(), "calls"),
        *_fields(pa.float64(), "total_us"),
        *_fields(pa.int64(), "flops"),
        *_fields(pa.float64(), "tflops"),
        *_fields(pa.string(), "host"),  # whose card `device` is, in a cluster's run
        *_fields(pa.float64(), "max_error checked_share"),
        *_fields(pa.string(), "sizes product_dtype"),
        *_fields(pa.float64(), "peak_tflops"),
        *_fields(pa.string(), "peak_tflops_source bound"),
        *_fields(pa.float64(), "roof_share"),
        *_fields(pa.string(), "mode impl"),
        *_fields(pa.float64(), " ".join(PIPES)),
        *_fields(pa.string(), "launched_by core"),
        *_fields(pa.float64(), "outer_us first_call_us setup_us"),
        *_fields(pa.int64(), "peak_bytes"),
    ]
)

SAMPLES = pa.schema(
    [
        *_fields(pa.string(), "case_id"),
        *_fields(pa.int64(), "round"),
        *_fields(pa.float64(), "device_us query_us launch_us"),
        *_fields(pa.bool_(), "host_bound"),
    ]
)


def flags_of(row: Mapping[str, Any]) -> list[str]:
    return [flag for flag in (row["flags"] or "").split(",") if flag]


def require_declared(names: Iterable[str], schema: pa.Schema = ROWS) -> None:
    """Arrow would drop any other column without a word."""
    if undeclared := set(names).difference(schema.names):
        raise KeyError(f"the column {min(undeclared)} is not declared in store/schema.py")


def to_table(rows: Iterable[Mapping[str, Any]], schema: pa.Schema = ROWS) -> pa.Table:
    """Columns that a row lacks are null."""
    listed = list(rows)
    require_declared(set[str]().union(*listed), schema)
    try:
        return pa.Table.from_pylist(listed, schema=schema)
    except UnicodeEncodeError:
        return pa.Table.from_pylist(all_legible(listed), schema=schema)


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Counts stay integers beside nulls, which NumPy's integers cannot hold."""
    import pandas as pd

    frame: pd.DataFrame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return frame


def records(frame: pd.DataFrame) -> Iterator[Row]:
    """Rows of plain Python values, with None for what is absent."""
    import pandas as pd

    def plain(value: Any) -> Any:
        if value is None or value is pd.NA or value is pd.NaT:
            return None
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        return value.isoformat() if isinstance(value, datetime) else value

    names = list(map(str, frame.columns))
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE]
        for values in zip(*(part[name].tolist() for name in frame.columns), strict=True):
            yield dict(zip(names, map(plain, values), strict=True))
