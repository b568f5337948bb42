"""How many wrong versions of each operator's torch form the check calls `wrong`.

python benchmarks/mutants.py [small] [model]

The versions are made by general rules, and go through the measurer as a user's function does. MUTANTS_OF may
name some operators, with commas between them.
"""

import os
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

from aclbench.backends.cpu import CpuBackend
from aclbench.measure.batch import Measurer
from aclbench.measure.data import as_results, changeable, leaves, make_storages, padded_bytes, view
from aclbench.measure.draws import EXTREMES, TIMED, Draw
from aclbench.measure.stoprule import LOOKS
from aclbench.messages import Beacon
from aclbench.ops.calls import Malformed, make_case, resolve
from aclbench.ops.catalogue import BUILT_IN
from aclbench.ops.code import Code
from aclbench.ops.operator import FLOATS
from aclbench.options import Options
from aclbench.own.build import catalogue_of
from aclbench.subjects import eager
from aclbench.sweep.extents import extents
from harness import main, report

# Tokens of one step of decoding by a hidden size, or the nearest among an operator's usual sizes.
MODEL_NUMEL = 64 * 4096
# Of a larger call it takes one card's part: of the vocabulary, experts, cache, heads or columns, or channels.
CARDS, SHARED_BY_CARDS = 8, ("V", "E", "Blocks", "N", "C")
TILE, STALE_AFTER = 16, (1, 12, 24)
CATALOGUE = catalogue_of(
    [], [Code(name="mutant", function="__main__:mutant", folder=str(Path()), place="", benchmark=None)]
)
current = None


def mutant(*arguments):
    call, compute = current
    given = dict(zip(call.op.calling.to_function, arguments, strict=True))
    passed = given.keys() & call.places.keys()
    placed = (zip(leaves(call.places[name]), leaves(given[name]), strict=True) for name in passed)
    inputs = {position: tensor for pairs in placed for position, tensor in pairs}
    outputs = compute([inputs[position] for position in range(len(call.inputs))])
    each = zip(outputs, call.results, strict=False)
    return as_results([out[: spec.written // out[0].numel()] if spec.shrinks else out for out, spec in each])


def right(call, inputs):
    """Every output, those in place last."""
    blank = (view(torch.zeros(padded_bytes(spec), dtype=torch.uint8), spec) for spec in call.results)
    tensors = [*inputs, *blank]
    eager.bind(call, tensors)()
    return [tensors[position] for position in call.output_positions]


def with_output(call, number, spoil, inputs):
    before = [tensor.clone() for tensor in inputs] if call.updated else inputs
    outputs = right(call, inputs)
    flat = outputs[number].reshape(-1).clone()
    spoil(flat[: call.outputs[number].written], before)
    outputs[number].copy_(flat.view(outputs[number].shape))
    return outputs


def with_input(call, position, spoil, inputs):
    if position not in call.updated:
        inputs = [tensor.clone() if at == position else tensor for at, tensor in enumerate(inputs)]
    spoil(inputs[position])
    return right(call, inputs)


def stale(call, calls):
    made = []

    def compute(inputs):
        made.append(made[-1] if len(made) >= calls else [out.clone() for out in right(call, inputs)])
        for position, kept in zip(call.updated, made[-1][len(call.results) :], strict=True):
            inputs[position].copy_(kept)
        return [out.clone() for out in made[-1]]

    return compute


def drop_end(tensor, axis, share):
    tensor.narrow(
        axis, tensor.shape[axis] - (count := max(1, int(tensor.shape[axis] * share))), count
    ).zero_()


def versions(call):
    """(the rule, a function that makes the wrong version) for each rule that applies."""

    def output(number, spoil):
        return lambda: partial(with_output, call, number, spoil)

    def given(position, spoil):
        return lambda: partial(with_input, call, position, spoil)

    inputs = list(map(view, make_storages(call, 1), call.inputs))
    usual = right(call, [tensor.clone() for tensor in inputs])
    checked = [at for at, spec in enumerate(call.outputs) if spec.check != "none" and spec.numel]
    for number in checked[:3]:
        name, middle = call.name_of(call.output_positions[number]), call.outputs[number].numel_written // 2
        constant = usual[number].reshape(-1).float().median().item()
        yield f"zeros as {name}", output(number, lambda flat, _: flat.zero_())
        yield f"a constant as {name}", output(number, lambda flat, _, constant=constant: flat.fill_(constant))
        yield f"the last element of {name} wrong", output(number, lambda flat, _: flat[-1:].zero_())
        yield (
            f"a tile of {name} wrong",
            output(number, lambda flat, _, at=middle: flat[at : at + TILE].zero_()),
        )
    floats = [at for at, tensor in enumerate(inputs) if tensor.is_floating_point() and tensor.numel()]
    for position in floats[:3]:
        name, spec = call.name_of(position), call.inputs[position]
        if (spec.shape, spec.dtype) == (call.output.shape, call.output.dtype):
            copy = lambda flat, before, at=position: flat.copy_(before[at].reshape(-1)[: len(flat)])  # noqa: E731
            yield f"a copy of {name}", output(0, copy)
        neutral = float(inputs[position].float().min() > 0)
        yield f"{name} ignored", given(position, lambda tensor, neutral=neutral: tensor.fill_(neutral))
        if (call.op.geometry.outputs or call.op.check.expected) and spec.shape:
            longest = max(range(len(spec.shape)), key=spec.shape.__getitem__)
            yield f"the last column of {name} dropped", given(position, partial(drop_end, axis=-1, share=0))
            yield f"the end of {name} dropped", given(position, partial(drop_end, axis=longest, share=1 / 16))
    for calls in STALE_AFTER:
        yield f"stale after {calls} calls", partial(stale, call, calls)


def other_attributes(call):
    """Calls with one attribute changed, whose tensors are the same."""
    for name, value in call.op.scalars.items():
        if isinstance(value, str):
            continue
        other = not value if isinstance(value, bool) else value * 8 if 0 < value < 1e-3 else value / 2 or 1
        other = value + 1 if isinstance(value, int) and not isinstance(value, bool) else other
        try:
            changed = resolve(replace(call.case, attrs=((name, other),)), CATALOGUE).plain()
        except Malformed:
            continue
        if changed.tensors == call.tensors and changed.places == call.places:
            yield name, changed


def wide_values(x):
    """Not among the check's draws: sizes from 2^-8 to 2^8."""
    x.values.mul_(torch.empty(x.values.shape).uniform_(-8, 8).exp2_().to(x.values.dtype))


def changes_the_function(call, make):
    """Whether any bit of a checked output differs, on any values that are tried."""
    torch.manual_seed(0)
    compute = make()
    wide = [Draw("", shift, wide_values) for shift in range(20, 36)] if changeable(call) else []
    for draw in [TIMED] * max(STALE_AFTER) + [Draw("", 50), *EXTREMES, *wide]:
        storages = make_storages(call, 0, draw)
        ours, theirs = (
            way([view(one.clone(), spec) for one, spec in zip(storages, call.inputs, strict=True)])
            for way in (partial(right, call), compute)
        )
        for one, other, spec in zip(ours, theirs, call.outputs, strict=True):
            if spec.check != "none" and not torch.equal(one.float().nan_to_num(), other.float().nan_to_num()):
                return True
    return False


def outcome(backend, beacon, call, compute):
    global current
    current = call, compute
    measurer = Measurer(backend, beacon, Options(), CATALOGUE)
    return next(one for some in measurer.measure([call.case], 60, rounds=LOOKS[0]) for one in some)


def nearest(op, dtype, word, given):
    calls = []
    for shapes, sizes in extents(op, word, given):
        case = make_case(op.name, [dtype], shapes, op.forms[0], cache="warm", sizes=sizes, impl="mutant")
        with suppress(Malformed):  # too many tokens for a part of the cache
            calls.append(resolve(case, CATALOGUE).plain())
    return min(calls, key=lambda call: abs(max(spec.numel for spec in call.tensors) - MODEL_NUMEL))


def _quantised(op):
    """One that takes integers and scales them."""
    return op.support.dtypes[:1] if "logical" not in op.groups else ()


def calls_of(word):
    names = os.environ.get("MUTANTS_OF", "").split(",")
    for op in (op for op in BUILT_IN.values() if names == [""] or op.name in names):
        for dtype in [dtype for dtype in FLOATS if dtype in op.support.dtypes] or _quantised(op):
            call = nearest(op, dtype, word, {})
            large = sum(spec.numel for spec in call.tensors) > 2**21 or (call.flops or 0) > 2**27
            if large and word != "small":
                usual = op.geometry.named.values(word)
                if shared := next((name for name in SHARED_BY_CARDS if name in usual), None):
                    call = nearest(op, dtype, word, {shared: (max(1, usual[shared][0] // CARDS),)})
            yield call


@mock.patch("aclbench.subjects.function.announced", nullcontext)  # no supervisor reads those lines here
def judged(word):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")  # torch remarks on what the wrong versions do
    with tempfile.TemporaryFile() as shared:
        shared.truncate(Beacon.SIZE)
        measure = partial(outcome, CpuBackend(), Beacon(shared.fileno()))
    made, caught, refused = Counter(), Counter(), 0
    for call in calls_of(word):
        sound = measure(call, partial(right, call))
        if sound.status != "ok" or sound.cautions.keys() & {"unchecked", "imprecise"}:
            refused += sound.status == "wrong"
            print(f"  left out: {call.case.id}: {sound.status}: {sound.reason or sound.cautions}", flush=True)
            continue
        each = [(call, rule, make) for rule, make in versions(call)]
        for name, changed in other_attributes(call):
            if measure(changed, partial(right, changed)).status == "ok":
                each.append((changed, f"{name} ignored", lambda call=call: partial(right, call)))
        for asked, rule, make in each:
            found = measure(asked, make())
            if found.status == "wrong" or (found.status == "ok" and changes_the_function(asked, make)):
                made[call.case.dtypes[0]] += 1
                caught[call.case.dtypes[0]] += found.status == "wrong"
                if found.status == "ok":
                    print(f"  survives: {asked.case.id}: {rule} {' '.join(found.cautions)}", flush=True)
            elif found.status != "ok":
                print(f"  not judged: {asked.case.id}: {rule}: {found.reason}", file=sys.stderr, flush=True)
    report("right versions that are called wrong", str(refused), "0", not refused)
    for dtype in made:
        share = caught[dtype] / made[dtype]
        report(
            f"caught in {dtype}",
            f"{caught[dtype]:,} of {made[dtype]:,}, {share:.1%}",
            ">= 99%",
            share >= 0.99,
        )


def small():
    """each operator at its small size"""
    judged("small")


def model():
    """each operator at the one of its usual sizes that is nearest to a step of decoding"""
    judged("usual")


if __name__ == "__main__":
    main({"small": small, "model": model})
