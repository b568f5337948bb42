"""A model's `config.json` as the sizes of a sweep. It goes by the keys, and loads nothing that they name."""

from __future__ import annotations

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from aclbench.errors import InputError, at, quote, unknown
from aclbench.sweep.formulas import names_in
from aclbench.sweep.spec import Sweep
from aclbench.textfile import read_text
from aclbench.units import and_more, listed_with_and

log = logging.getLogger(__name__)

QUANTS = {"none": {}, "w8a8": {"W8A8": 1}, "w8a8-static": {"W8A8": 1, "Static": 1}}
_LIMIT_BYTES, _MOST_LAYERS, _LARGEST = 4 * 2**20, 2**12, 2**31
_EXPERTS = ("n_routed_experts", "num_local_experts", "num_experts")
_ROTATED = "partial_rotary_factor"
_PLAIN_LAYERS = {
    "full_attention",
    "attention",
    "global",
    "dense",
    "sparse",
    "moe",
    "deepseek_sparse_attention",
}
# A key with one of these words says how a layer is built. One that is set and that nothing reads may stand
# for any work, so its model is refused.
_OF_A_LAYER = re.compile(
    r"expert|moe|mamba|ssm|linear|conv|window|chunk|lora|layer|head|index|sparse|hybrid|attn|attention"
    r"|intermediate|ffn|mlp|block|loop|encoder|decoder|state|rank|swiglu|dense|shared|codebook|_dim$|_size$"
)
# These change no shape, or only add a bias, a small norm or a loss.
_HARMLESS = re.compile(
    r"drop|bias|eps|norm|scal|multiplier|loss|jitter|output_(attentions|hidden|router)|implementation|^_"
    r"|^(is_decoder|ep_size|chunk_size_feed_forward|max_window_layers|moe_layer_start_index)$|nextn|mtp"
    r"|^(pretraining_tp|vocab_size|qk_head_dim|moe_router_enable_expert_bias|(un)?padded_vocab_size)$"
)


class _Config:
    """Remembers which keys were read."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.given, self.read = given, set[str]()

    def get(self, *keys: str) -> Any:
        """The first that is set."""
        self.read.update(keys)
        return next((self.given[key] for key in keys if self.given.get(key)), None)

    def count(self, *keys: str, needed: bool = False) -> int:
        value = self.get(*keys)
        if value is None and needed:
            raise InputError(
                f"has no {keys[0]}; give the config.json of a decoder such as Llama, Qwen3 or DeepSeek"
            )
        if value is not None and (type(value) not in (int, float) or not 0 < value <= _LARGEST or value % 1):
            key = next(key for key in keys if self.given.get(key))
            raise InputError(
                f"{key} is {'the text ' * isinstance(value, str)}{quote(value)}; "
                f"it must be one whole number from 1 to 2^31"
            )
        return int(value or 0)

    def listed(self, key: str) -> list[Any]:
        if not isinstance(found := self.get(key) or [], list):
            raise InputError(f"{key} is {quote(json.dumps(found))}; it must be a list")
        return found


def _expert_layers(c: _Config, layers: int) -> int:
    first, dense, step = (
        c.count("first_k_dense_replace"),
        c.listed("mlp_only_layers"),
        c.count("decoder_sparse_step"),
    )
    if kinds := c.listed("mlp_layer_types"):
        return sum(kind != "dense" for kind in kinds[:layers])
    if isinstance(flags := c.get("moe_layer_freq"), list):
        return sum(map(bool, flags[:layers]))
    every = c.count("moe_layer_freq") or 1
    return sum(n % every == (n + 1) % (step or 1) == 0 and n not in dense for n in range(first, layers))


def _experts(c: _Config, layers: int, inner: int) -> dict[str, int]:
    count, width = c.count(*_EXPERTS), c.count("moe_intermediate_size") or inner
    sizes = {
        "E": count,
        "K": c.count("num_experts_per_tok", needed=count > 0),
        "Lm": _expert_layers(c, layers),
        "Im": width,
        "Is": c.count("shared_expert_intermediate_size")
        or width * c.count("n_shared_experts", "num_shared_experts"),
        "Groups": c.count("n_group") or 1,
        "Kept": c.count("topk_group") or 1,
        "Renorm": int(c.given.get("norm_topk_prob") is not False),
    }
    # transformers leaves the function out where its class has only the sigmoid.
    unsaid = (
        "sigmoid" if "n_group" in c.given and c.given.get("topk_method", "noaux_tc") == "noaux_tc" else None
    )
    sizes["Sigmoid"] = int((c.get("scoring_func") or unsaid) == "sigmoid")
    return sizes if count else {"E": 0, "Lm": 0}


def _attention(c: _Config, hidden: int) -> dict[str, int]:
    heads = c.count("num_attention_heads", needed=True)
    sizes = {
        "N": heads,
        "Nkv": c.count("num_key_value_heads") or heads,
        "D": c.count("head_dim") or hidden // heads,
    }
    if rank := c.count("kv_lora_rank"):
        parts = {"D": "qk_nope_head_dim", "Dr": "qk_rope_head_dim", "Dv": "v_head_dim"}
        sizes |= {name: c.count(key, needed=True) for name, key in parts.items()}
        sizes |= {"Nkv": heads, "Rkv": rank, "Rq": c.count("q_lora_rank"), "Topk": c.count("index_topk")}
        if sizes["Topk"]:
            sizes |= {
                "Ni": c.count("index_n_heads", needed=True),
                "Di": c.count("index_head_dim", needed=True),
            }
        return sizes
    rope = c.given.get("rope_parameters")
    share = (rope if isinstance(rope, dict) else {}).get(_ROTATED) or c.given.get(_ROTATED)
    part = int(sizes["D"] * share) if isinstance(share, float) and 0 < share < 1 else 0
    rotated = c.count("rotary_dim") or part
    return sizes | {"Rkv": 0, "Rotated": rotated % sizes["D"] if sizes["D"] else 0}


def _sizes(c: _Config) -> dict[str, int]:
    keys = {"H": "hidden_size", "L": "num_hidden_layers", "V": "vocab_size"}
    sizes = {name: c.count(key, needed=True) for name, key in keys.items()}
    if sizes["L"] > _MOST_LAYERS:
        raise InputError(f"num_hidden_layers is {sizes['L']:,}; the limit is {_MOST_LAYERS:,}")
    sizes |= _experts(c, sizes["L"], c.count("intermediate_size")) | _attention(c, sizes["H"])
    inner = c.count("intermediate_size", needed=sizes["Lm"] < sizes["L"] or not sizes.get("Im"))
    return sizes | {"I": inner, "Tied": int(c.given.get("tie_word_embeddings") is True)}


def _kinds_of_layer(c: _Config) -> Counter[str]:
    return Counter(map(str, c.listed("layer_types")))


def _unmodelled(c: _Config) -> Iterator[tuple[str, str]]:
    """Each with the name by which a sweep's formula would take it up."""
    for kind, count in _kinds_of_layer(c).items():
        if kind not in _PLAIN_LAYERS:
            yield kind, f"{count} layers of {quote(kind)}"
    if (activation := c.get("hidden_act", "hidden_activation")) not in ("silu", "swish"):
        yield (
            "hidden_act",
            f"the activation {quote(activation)}" if activation else "an activation that no hidden_act names",
        )
    if not c.get("rms_norm_eps"):
        yield "rms_norm_eps", "norms that are no RMS norms"
    if c.given.get("use_sliding_window") is False or _kinds_of_layer(c):
        c.get("sliding_window", "use_sliding_window")
    for key, value in c.given.items():
        if value and key not in c.read and _OF_A_LAYER.search(key) and not _HARMLESS.search(key):
            yield key, quote(key)


def _read(path: Path) -> dict[str, Any]:
    text = read_text(path, _LIMIT_BYTES)
    try:
        given = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: is not JSON ({error}); give the model's config.json as it was published"
        ) from None
    if not isinstance(given, dict):
        raise InputError(f"{path}: holds no keys; give the model's config.json")
    return given


def _notes(name: str, whole: Mapping[str, Any], c: _Config, quant: str) -> Iterator[str]:
    yield f"The model is {name}" + f", in {quant}" * (quant != "none") + "."
    if c.given is not whole:
        yield "Only its language model is counted."
    if c.get("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules"):
        yield "Its layers that predict further tokens are left out."
    if (dtype := c.given.get("dtype") or c.given.get("torch_dtype") or "bfloat16") != "bfloat16":
        yield f"Its configuration has the dtype {quote(dtype)}, which the sweep does not follow."


def _tell_quantisation(path: Path, stored: object, quant: str) -> None:
    if isinstance(stored, dict) and (method := str(stored.get("quant_method", "unnamed"))).lower() != quant:
        log.warning(
            "%s: its quantization_config is of the method %s, but the step is that of --quant %s",
            path,
            quote(method),
            quant,
        )


def with_model(sweep: Sweep, model: Any, quant: Any) -> Sweep:
    """`--model` and `--quant` give values to the sizes that the sweep has. `--size` still replaces those."""
    parts = (sweep.axes, *sweep.cases)
    texts = [
        *sweep.formulas,
        *(t for axes in parts for t in (*axes.formulas, *(v[0] for v in axes.sizes.values()))),
    ]
    known, word = (
        {*sweep.axes.sizes, *names_in(texts)},
        str(quant or "none").strip().lower().replace("_", "-"),
    )
    with at("--quant"):
        if word not in QUANTS:
            raise unknown("quantisation", str(quant), QUANTS)
        if lacking := QUANTS[word].keys() - known:
            raise InputError(
                f"{sweep.name} has no size {min(lacking)}; llm-decode and llm-prefill take {word}"
            )
    sizes, name, notes = dict(QUANTS[word]), sweep.name + f" --quant {word}" * (word != "none"), []
    if model is not None:
        path = Path(model).expanduser()
        path = path / "config.json" if path.is_dir() else path
        whole, title = _read(path), path.absolute().parent.name if path.name == "config.json" else path.stem
        inner = next(
            (whole[k] for k in ("text_config", "llm_config") if isinstance(whole.get(k), dict)), whole
        )
        c = _Config(
            inner if inner is whole else {"tie_word_embeddings": whole.get("tie_word_embeddings"), **inner}
        )
        with at(str(path)):
            sizes |= _of_config(c, known, sweep)
        _tell_quantisation(path, whole.get("quantization_config") or inner.get("quantization_config"), word)
        name, notes = f"{name} --model {title}", [("true", text) for text in _notes(title, whole, c, word)]
    given = {**sweep.axes.sizes, **{size: (value,) for size, value in sizes.items() if size in known}}
    of_steps = replace(sweep.of_steps, notes=(*notes, *sweep.of_steps.notes))
    return replace(sweep, name=name, axes=replace(sweep.axes, sizes=given), of_steps=of_steps)


def _of_config(c: _Config, known: set[str], sweep: Sweep) -> dict[str, int]:
    """A formula may also name any key that holds a whole number, and any kind of layer for its count."""
    sizes = _sizes(c)
    sizes |= {key: int(value) for key, value in c.given.items() if isinstance(value, int) and key.islower()}
    sizes |= {kind: count for kind, count in _kinds_of_layer(c).items() if kind.islower()}
    if not known & sizes.keys():
        raise InputError(
            f"{sweep.name} has none of a model's sizes; give --model with llm-decode, for example"
        )
    others = [told for key, told in _unmodelled(c) if key not in known]
    if others and not any(name.islower() for name in known):  # else the sweep was written for such a model
        raise InputError(
            f"the model has {listed_with_and(others[:6])}{', among others' * (len(others) > 6)}, which "
            f"{sweep.name} does not describe; write a sweep that extends it and names them in its formulas"
        )
    if others:
        log.warning("%s does not use %s of the model", sweep.name, and_more(others, 6))
    return sizes
