"""What the generic tests need to know of each operator that states its own arguments, in a file a family.

A file may have:

- `INDEPENDENT`: by operator, `(torch, call, t)` gives the whole results by name from torch's own operator or
  from autograd. Its floats are in float64. It shares no code with the operator's reference.
- `CASES`: small cases beside each operator's `small` one, which vary every attribute and reach every version.
- `REFUSED`: pairs of a case that breaks a rule and some words of the reason.
- `LIMITED`: triples of a case, a SoC family whose kernel cannot take it, and some words of the reason.
- `COUNTS`: triples of a case, its bytes and its flops, worked out from the formula.
- `KERNELS`: triples of a kernel's name in a profile, its tensors by our names as `x w > out`, and a case.
  They are for kernels that do not take the entry point's tensors in its order.
- `UNREACHED`: by entry point, why torch_npu does not call it here.
- `NOT_IN_TORCH`: pairs of a case that cannot be made through torch_npu and some words of the reason.
- `RESPELLED`: by operator and parameter, a function from our value to torch_npu's, which means the same.
- `BESIDE`: by operator, the other entry points that torch_npu launches within the one call.
- `LACKING`: by the name of an older install of `npu_calls.INSTALLS`, the entry points that it lacks.
- `CALLED`: by entry point, the vendor's signature of what torch_npu calls for an operator that is stated as
  that call. Its tensors have our names, and a value is given where it is the same in every case.
- `STUBS`: further entry points that torch_npu calls on the way.
- `SIGNATURES`: the parameters of entry points that the table of signatures lacks, from the vendor's source.
"""

import pkgutil
from importlib import import_module

from aclbench.ops.calls import make_case
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.define.stated import version
from aclbench.parsing.values import parse_attrs, parse_shapes, parse_sizes
from aclbench.sweep.extents import extents

STATED = [op for op in BUILT_IN.values() if not op.aliases.line]


def case_of(op, dtype=None, extent="small", attrs="", **axes):
    """`extent` is a word, shapes, or sizes such as `B=2,S=8` that replace those of `small`."""
    operator = BUILT_IN[op]
    item = "small" if "=" in extent else extent if extent in ("small", "large") else parse_shapes(extent)
    ((shapes, sizes),) = extents(operator, item, parse_sizes(extent) if "=" in extent else {})
    given = {name: values[0] for name, values in parse_attrs(attrs).items()} if attrs else {}
    axes = {"inplace": operator.forms[0], **axes}
    return make_case(
        op, (dtype or operator.support.dtypes[0]).split("+"), shapes, attrs=given, sizes=sizes, **axes
    )


def each(name):
    """That name's value in every file that has it."""
    files = (import_module(f"{__name__}.{file.name}") for file in pkgutil.iter_modules(__path__))
    return [getattr(file, name) for file in files if hasattr(file, name)]


def merged(name):
    return {key: value for table in each(name) for key, value in table.items()}


def listed(name):
    return [item for items in each(name) for item in items]


def cases_of(op):
    """The small case in each form and dtype, and those of `CASES`."""
    small = [case_of(op.name, dtype, inplace=inplace) for inplace in op.forms for dtype in op.support.dtypes]
    return list(dict.fromkeys([*small, *(case for case in listed("CASES") if case.op == op.name)]))


def called():
    return {f"aclnn{api}": version(api, signature) for api, signature in merged("CALLED").items()}
