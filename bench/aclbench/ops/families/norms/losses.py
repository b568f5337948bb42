"""Losses over T rows of V classes, and their gradients. Targets are drawn evenly, and none is ignored."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from aclbench.ops.call import Call
from aclbench.ops.define.stated import FROM_A2, define_stated
from aclbench.ops.expected import At, Piece, Precision, spans
from aclbench.ops.fills import indices
from aclbench.ops.foreign.kernels import with_inputs
from aclbench.ops.foreign.proposal import OTHER_ARGUMENTS, only_if
from aclbench.ops.foreign.torchcalls import TorchCall
from aclbench.ops.foreign.views import Proposals, of_views
from aclbench.ops.geometry import require
from aclbench.ops.operator import Given, Operator
from aclbench.ops.sizes import NamedSizes
from aclbench.ops.tensors import Range, Tensor, placeholder, tensor_spec

_SIZES = NamedSizes("TxV", {"T": 512, "V": 32000}, {"T": 16, "V": 256}, {"T": [4**n for n in range(1, 6)]})
_REDUCTIONS = ("none", "mean", "sum")  # in the order of their codes
_NO_CLASS = -100
_NEAR_ONE = Range(0.5, 1.5)
_LARGEST_LOSS_SCALE = 2**14
_PLAIN = {"labelSmoothing": 0.0, "lseSquareScaleForZloss": 0.0}


def _shared_arguments(given: Given) -> tuple[dict[str, Any], int, int]:
    """Those that every loss has, and the numbers of rows and classes."""
    (shape,) = given.shapes
    require(len(shape) == 2 and all(shape), "the input must be TxV, with both sizes 1 or more")
    require(given.attrs["reduction"] in _REDUCTIONS, f"reduction is one of {', '.join(_REDUCTIONS)}")
    rows, classes = shape
    target = tensor_spec("int64", (rows,), fill=indices(classes))
    return {"target": target, "ignoreIndex": _NO_CLASS}, rows, classes


def _per_row(given: Given) -> bool:
    return bool(given.attrs["reduction"] == "none")


def _code(call: Call) -> int:
    return _REDUCTIONS.index(call.scalars["reduction"])


def _reduced(call: Call, losses: Tensor, total_weight: Any) -> Tensor:
    reduction = call.scalars["reduction"]
    return losses if reduction == "none" else losses.sum() / (total_weight if reduction == "mean" else 1)


def _row_gradients(call: Call, gradient: Tensor, total_weight: Any) -> Tensor:
    """What each row's loss receives, as a column."""
    shares = gradient / total_weight if call.scalars["reduction"] == "mean" else gradient
    return shares.expand(call.specs.target.shape).unsqueeze(1)


def _log_probabilities(precision: Precision, logits: Tensor) -> Iterator[tuple[slice, Tensor]]:
    for rows in spans(len(logits), logits.numel()):
        x = precision.wide(logits[rows])
        x -= x.amax(1, keepdim=True)
        yield rows, x.sub_(x.exp().sum(1, keepdim=True).log_())


def _entropy_arguments(given: Given) -> dict[str, Any]:
    arguments, rows, classes = _shared_arguments(given)
    return {
        **arguments,
        **_PLAIN,
        "input": tensor_spec(given.dtype, (rows, classes)),
        "returnZloss": False,
        "lossOut": tensor_spec(given.dtype, (rows if _per_row(given) else 1,)),
        "logProbOut": tensor_spec(given.dtype, (rows, classes)),
        "zlossOut": placeholder(given.dtype),
        "lseForZlossOut": placeholder(given.dtype),
    }


def _entropy_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    losses = []
    for rows, values in _log_probabilities(precision, t.input):
        losses.append(-values.gather(1, t.target[rows, None]).view(-1))
        yield {"logProbOut": At(rows, values)}
    yield {"lossOut": _reduced(call, precision.torch.cat(losses), len(t.target)).view(-1)}


def _entropy_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    """torch's nll_loss would add up in the dtype, in which the rows of a long batch overflow float16."""
    targets, count = t.target.unsqueeze(1), len(t.target)

    def run() -> None:
        torch.log_softmax(t.input, 1, out=t.logProbOut)
        t.lossOut.copy_(_reduced(call, t.logProbOut.gather(1, targets).view(-1).float().neg_(), count))

    return run


def _entropy_grad_arguments(given: Given) -> dict[str, Any]:
    arguments, rows, classes = _shared_arguments(given)
    # A mean's gradient is scaled up, as in training, or float16 would hold nothing of the result.
    divisor = rows if given.attrs["reduction"] == "mean" else 1
    factor = min(divisor, _LARGEST_LOSS_SCALE)
    return {
        **arguments,
        **_PLAIN,
        "gradLoss": tensor_spec(
            given.dtype, (rows,) if _per_row(given) else (), fill=Range(factor / 2, factor)
        ),
        "logProb": tensor_spec(given.dtype, (rows, classes)),
        "out": tensor_spec(given.dtype, (rows, classes)),
    }


def _prepare_entropy_grad(torch: Any, call: Call, t: Any) -> None:
    for rows, values in _log_probabilities(Precision(torch, t.logProb.dtype), t.logProb):
        t.logProb[rows] = values


def _entropy_grad_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    shares = _row_gradients(call, precision.wide(t.gradLoss), len(t.target))
    for rows in spans(len(t.target), t.logProb.numel()):
        values = precision.wide(t.logProb[rows]).exp_().mul_(shares[rows])
        yield {"out": At(rows, values.scatter_add_(1, t.target[rows, None], -shares[rows]))}


def _entropy_grad_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    """A mean is divided beforehand, since torch would hold the number of rows in the dtype."""
    shares = _row_gradients(call, t.gradLoss.float(), len(t.target)).to(t.out.dtype).view(-1).contiguous()
    given = (shares, t.logProb, t.target, None, _REDUCTIONS.index("none"), _NO_CLASS, shares.new_zeros(()))
    backward, sparse = torch.ops.aten.nll_loss_backward.grad_input, torch.empty_like(t.out)
    return lambda: torch._log_softmax_backward_data(
        backward(*given, grad_input=sparse), t.logProb, 1, t.out.dtype, out=t.out
    )


def _likelihood_inputs(given: Given) -> tuple[dict[str, Any], int, int]:
    """torch_npu always passes a weight for each class. Only those of the targets have to be read."""
    arguments, rows, classes = _shared_arguments(given)
    arguments["weight"] = tensor_spec(given.dtype, (classes,), fill=_NEAR_ONE, read=min(rows, classes))
    return arguments | {"reduction": _REDUCTIONS.index(given.attrs["reduction"])}, rows, classes


def _likelihood_arguments(given: Given) -> dict[str, Any]:
    arguments, rows, classes = _likelihood_inputs(given)
    unwritten: dict[str, Any] = {"written": 0, "check": "none"} if _per_row(given) else {}
    return arguments | {
        "self": tensor_spec(given.dtype, (rows, classes), fill=Range(-2, 0), read=rows),
        "out": tensor_spec(given.dtype, (rows,) if _per_row(given) else ()),
        "totalWeightOut": tensor_spec(given.dtype, (), **unwritten),
    }


def _likelihood_expected(call: Call, t: Any, precision: Precision) -> Piece:
    weights = precision.wide(t.weight[t.target])
    losses = -weights * precision.wide(t.self.gather(1, t.target[:, None])).view(-1)
    total = None if call.scalars["reduction"] == "none" else weights.sum()
    return {"out": _reduced(call, losses, total), "totalWeightOut": total}


def _likelihood_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    forward, given = torch.ops.aten.nll_loss_forward.output, (t.self, t.target, t.weight, _code(call))
    return partial(forward, *given, _NO_CLASS, output=t.out, total_weight=t.totalWeightOut)


def _likelihood_backward_arguments(given: Given) -> dict[str, Any]:
    arguments, rows, classes = _likelihood_inputs(given)
    is_mean = given.attrs["reduction"] == "mean"
    return arguments | {
        "gradOutput": tensor_spec(given.dtype, (rows,) if _per_row(given) else (), fill=_NEAR_ONE),
        "self": tensor_spec(given.dtype, (rows, classes), read=0),
        "totalWeight": tensor_spec(given.dtype, (), read=int(is_mean)),
        "out": tensor_spec(given.dtype, (rows, classes)),
    }


def _prepare_total_weight(torch: Any, call: Call, t: Any) -> None:
    t.totalWeight.copy_(t.weight[t.target].double().sum())


def _likelihood_backward_expected(call: Call, t: Any, precision: Precision) -> Iterator[Piece]:
    shares = _row_gradients(call, precision.wide(t.gradOutput), precision.wide(t.totalWeight))
    shares = -shares * precision.wide(t.weight[t.target, None])
    for rows in spans(len(t.target), t.self.numel()):
        zeros = shares.new_zeros(t.self[rows].shape)
        yield {"out": At(rows, zeros.scatter_(1, t.target[rows, None], shares[rows]))}


def _likelihood_backward(function: Any, call: Call, t: Any) -> Callable[..., Any]:
    return partial(function, t.gradOutput, t.self, t.target, t.weight, _code(call), _NO_CLASS, t.totalWeight)


def _likelihood_backward_eager(torch: Any, call: Call, t: Any) -> Callable[[], object]:
    backward = _likelihood_backward(torch.ops.aten.nll_loss_backward.grad_input, call, t)
    return partial(backward, grad_input=t.out)


_ENTROPY_SETTINGS = (
    "string reduction=mean, int64_t ignoreIndex, double labelSmoothing, double lseSquareScaleForZloss"
)
_LIKELIHOOD_INPUTS = "input self, input target, input weight, int64_t reduction, int64_t ignoreIndex"


def _of_call(op: Operator, call: TorchCall) -> Proposals:
    only_if(call["ignore_index"] == -100, OTHER_ARGUMENTS)
    yield of_views(op.name, [call["self"]], call.output, reduction=_REDUCTIONS[call["reduction"]])


OPERATORS = (
    define_stated(
        "losses",
        "CrossEntropyLoss",
        f"input input, input target, absent weightOptional, {_ENTROPY_SETTINGS}, bool returnZloss, "
        "output lossOut, output logProbOut, output zlossOut, output lseForZlossOut",
        "the log softmax of each row, and the loss at its target",
        sizes=_SIZES,
        arguments=_entropy_arguments,
        expected=_entropy_expected,
        eager=_entropy_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_cross_entropy_loss, t.input, t.target, **call.scalars
        ),
        torch="log_softmax, then a gather, a sum and a copy",
        families=FROM_A2,
        profiled={"CrossEntropyLoss": with_inputs(0)},
    ),
    define_stated(
        "losses",
        "CrossEntropyLossGrad",
        "input gradLoss, input logProb, input target, absent weightOptional, absent gradZlossOptional, "
        f"absent lseForZlossOptional, {_ENTROPY_SETTINGS}, output out",
        "the gradient of CrossEntropyLoss, given its shape",
        sizes=_SIZES,
        arguments=_entropy_grad_arguments,
        prepare=_prepare_entropy_grad,
        expected=_entropy_grad_expected,
        eager=_entropy_grad_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.npu.npu_cross_entropy_loss_backward, t.gradLoss, t.logProb, t.target, **call.scalars
        ),
        torch="nll_loss_backward, then _log_softmax_backward_data",
        families=FROM_A2,
        profiled={"CrossEntropyLossGrad": with_inputs(1)},
    ),
    define_stated(
        "losses",
        "NLLLoss",
        f"{_LIKELIHOOD_INPUTS}, output out, output totalWeightOut",
        "minus each row's element at its target, weighted by the class",
        choices="string reduction=mean",
        sizes=_SIZES,
        arguments=_likelihood_arguments,
        expected=_likelihood_expected,
        eager=_likelihood_eager,
        on_npu=lambda torch, call, t: partial(
            torch.ops.aten.nll_loss_forward, t.self, t.target, t.weight, _code(call), _NO_CLASS
        ),
        torch="nll_loss_forward",
        families=("310P", "910", *FROM_A2),
        recorded={"nll_loss_forward": _of_call},
        profiled={"NLLLoss": with_inputs(0)},
    ),
    define_stated(
        "losses",
        "NLLLossBackward",
        f"input gradOutput, {_LIKELIHOOD_INPUTS}, input totalWeight, output out",
        "the gradient of NLLLoss, given its shape",
        choices="string reduction=mean",
        sizes=_SIZES,
        arguments=_likelihood_backward_arguments,
        prepare=_prepare_total_weight,
        expected=_likelihood_backward_expected,
        eager=_likelihood_backward_eager,
        on_npu=lambda torch, call, t: _likelihood_backward(torch.ops.aten.nll_loss_backward, call, t),
        torch="nll_loss_backward",
        families=("910", *FROM_A2),
        recorded={"nll_loss_backward": _of_call},
        profiled={"NLLLossGrad": with_inputs(0)},
    ),
)
