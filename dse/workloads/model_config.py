"""Reads a Hugging Face config.json as the GEMMs of one forward pass at each token count."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dse.space import limits
from dse.space.errors import InputError
from dse.space.records import Value, parse_value
from dse.workloads.dtypes import dtype_name
from dse.workloads.families import GEMM
from dse.workloads.tally import Tally
from dse.workloads.workload import Workload

DEFAULT_TOKENS = (1, 16, 512)
_KEYS = {
    "hidden_size": ("n_embd", "d_model", "n_embed", "dim"),
    "intermediate_size": ("n_inner", "d_ff", "ffn_dim", "encoder_ffn_dim", "ffn_hidden_size", "hidden_dim"),
    "num_attention_heads": ("n_head", "num_heads", "n_heads", "encoder_attention_heads"),
    "num_key_value_heads": ("num_kv_heads", "n_head_kv", "multi_query_group_num"),
    "head_dim": ("d_kv",),
    "num_hidden_layers": ("n_layer", "num_layers", "n_layers", "encoder_layers"),
    "num_decoder_layers": ("decoder_layers",),
    "num_experts": ("num_local_experts", "n_routed_experts"),
}
_FOUR_TIMES_WIDER = ("gpt2", "gpt_bigcode", "gptj", "gpt_neo", "codegen", "bloom", "falcon", "mpt")
_ALL_BIASED = ("gpt2", "gpt_bigcode", "gpt_neox", "bloom", "opt", "phi", "bert", "roberta", "vit", "bart")


class _Layer(NamedTuple):
    """`calls` linear layers of one shape. An expert's sees only its `share` of the tokens."""

    n: int
    k: int
    calls: int
    bias: bool = False
    share: tuple[int, int] = (1, 1)  # the experts that a token visits, and all experts


class _Config:
    def __init__(self, path: Path, values: dict[str, Any]) -> None:
        self.path, self.values = path, values
        self.model_type = str(values.get("model_type"))
        self.hidden = self.size("hidden_size")
        self.biased = self.model_type in _ALL_BIASED

    def size(self, name: str, default: int | None = None) -> int:
        key = next((key for key in (name, *_KEYS.get(name, ())) if self.values.get(key) is not None), None)
        if key is None and default is None:
            raise InputError(f'{self.path} is JSON, but neither a trace nor a model\'s config with "{name}"')
        value: Any = self.values[key] if key else default
        value = parse_value(value) if isinstance(value, str) else value
        if type(value) not in (int, float) or not 0 <= value < 2**31 or value != int(value):
            raise InputError(f'{self.path}: "{key}" must be a whole number below 2^31, not {str(value)[:40]}')
        return int(value)

    @property
    def is_gated(self) -> bool:
        """No key says so. T5 names it in its activation, and elsewhere SiLU and Gemma's GELU imply it."""
        keys = ("hidden_act", "hidden_activation", "activation_function", "feed_forward_proj")
        words = " ".join(str(self.values.get(key)) for key in keys)
        by_model = self.model_type.startswith(("gemma", "llama", "mistral", "qwen", "chatglm", "modernbert"))
        return by_model or any(word in words for word in ("gated", "glu", "silu", "swish"))


def parse_tokens(text: str | None) -> list[int]:
    """The value of --tokens."""
    if text is None:
        return []
    words = text.replace(",", " ").split()
    if not words or not all(re.fullmatch(r"[1-9][0-9]{0,8}", word) for word in words):
        raise InputError(f'--tokens "{text[:80]}": give whole numbers from 1, such as 1,16,512')
    return [int(word) for word in words]


def read_model_config(path: Path, text: str, tokens: Sequence[int]) -> Workload:
    whole = _decode(path, text)
    nested = next(
        (whole[key] for key in ("text_config", "llm_config") if isinstance(whole.get(key), dict)), None
    )
    config = _Config(path, nested or whole)
    if not all(0 < count < 2**31 for count in tokens) or len(tokens) > limits.PROBLEMS:
        raise InputError("--tokens takes whole numbers from 1 to 2^31, such as 1,16,512")
    spellings = (part.get(key) for part in (config.values, whole) for key in ("dtype", "torch_dtype"))
    dtype = next(filter(None, map(dtype_name, spellings)), None)
    traits: dict[str, Value] = {"dtype": dtype} if dtype else {}
    layout = "rrr" if config.model_type == "gpt2" else "rcr"  # GPT-2's Conv1D stores its weight as [K, N]
    layers = [(layer, layout) for layer in _blocks(config) if layer.calls]
    if vocabulary := config.size("vocab_size", 0):
        layers.append((_Layer(vocabulary, config.hidden, 1), "rcr"))
    tally = Tally(path, "layer")
    for count in dict.fromkeys(tokens or DEFAULT_TOKENS):
        for layer, order in layers:
            visits, experts = count * layer.share[0], min(count * layer.share[0], layer.share[1])
            sizes = {"m": -(-visits // experts), "n": layer.n, "k": layer.k}
            tally.add(GEMM, {**sizes, **traits, "layout": order, "bias": layer.bias}, layer.calls * experts)
    tally.remarks += _remarks(config, whole, has_tokens=bool(tokens), has_dtype=bool(dtype))
    return tally.workload(weighted=True)


def _decode(path: Path, text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))  # unlike msgspec, it takes the Infinity that some configs hold
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: its JSON is nested too deeply or has a number that is too long") from None


def _blocks(config: _Config) -> Iterator[_Layer]:
    layers = config.size("num_hidden_layers")
    decoders = config.size("num_decoder_layers", layers) if config.values.get("is_encoder_decoder") else 0
    yield from _attention(config, layers + decoders, crossing=decoders)
    experts, visited = config.size("num_experts", 0), config.size("num_experts_per_tok", 1)
    dense = min(config.size("first_k_dense_replace", 0), layers) if experts > 1 else layers + decoders
    if dense:
        usual = 4 * config.hidden if config.model_type in _FOUR_TIMES_WIDER else None
        yield from _feed_forward(config, config.size("intermediate_size", usual), dense)
    if sparse := layers + decoders - dense:
        width = config.size("moe_intermediate_size", 0) or config.size("intermediate_size")
        yield _Layer(experts, config.hidden, sparse)  # the router
        yield from (
            layer._replace(share=(visited or 1, experts)) for layer in _feed_forward(config, width, sparse)
        )
        shared = config.size("shared_expert_intermediate_size", 0) or width * config.size(
            "n_shared_experts", 0
        )
        yield from _feed_forward(config, shared, sparse if shared else 0)


def _attention(config: _Config, calls: int, *, crossing: int) -> Iterator[_Layer]:
    hidden, heads = config.hidden, config.size("num_attention_heads") or 1
    if config.size("kv_lora_rank", 0):
        yield from _latent_attention(config, heads, calls)
        return
    head_size = config.size("head_dim", hidden // heads)
    is_multi_query = config.values.get("multi_query") and not config.values.get("new_decoder_architecture")
    queries = heads * head_size
    keys = head_size * (1 if is_multi_query else config.size("num_key_value_heads", heads))
    bias = bool(config.values.get("attention_bias", config.biased))
    yield _Layer(queries + 2 * keys, hidden, calls, bias or config.model_type.startswith("qwen2"))
    yield _Layer(hidden, queries, calls + crossing, bias)
    # Cross-attention takes its queries from the decoder and its keys and values from the encoder.
    yield _Layer(queries, hidden, crossing, bias)
    yield _Layer(2 * keys, hidden, crossing, bias)


def _latent_attention(config: _Config, heads: int, calls: int) -> Iterator[_Layer]:
    """DeepSeek's, where queries, keys and values pass through narrow projections."""
    names = ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim", "kv_lora_rank")
    plain, rotary, value, key_rank = map(config.size, names)
    if query_rank := config.size("q_lora_rank", 0):
        yield _Layer(query_rank, config.hidden, calls)
    yield _Layer(heads * (plain + rotary), query_rank or config.hidden, calls)
    yield _Layer(key_rank + rotary, config.hidden, calls)
    yield _Layer(heads * (plain + value), key_rank, calls)
    yield _Layer(config.hidden, heads * value, calls)


def _feed_forward(config: _Config, width: int, calls: int) -> Iterator[_Layer]:
    bias = bool(config.values.get("mlp_bias", config.biased))
    yield _Layer(width * (1 + config.is_gated), config.hidden, calls, bias)
    yield _Layer(config.hidden, width, calls, bias)


def _remarks(config: _Config, whole: dict[str, Any], *, has_tokens: bool, has_dtype: bool) -> list[str]:
    towers = [key for key in ("vision_config", "audio_config") if key in whole]
    defaults = ",".join(map(str, DEFAULT_TOKENS))
    mlp = "so are the gate and up projections" if config.is_gated else "the MLP has no gate"
    remarks = [
        (not has_tokens, f"Took {defaults} as the token counts; give your own with --tokens."),
        (True, f"Each token count is one forward pass. Q, K and V are one GEMM, and {mlp}."),
        (True, "Skipped attention itself, since a config does not give the lengths; a trace does."),
        (
            not has_dtype,
            "The config names no dtype, so the space's default applies; --set dtype=bf16 picks one.",
        ),
        (config.values.get("is_encoder_decoder"), "The encoder and the decoder both see all the tokens."),
        (config.size("num_experts", 0) > 1, "Tokens are spread evenly over the experts."),
        (towers, f"Skipped {' and '.join(towers)}: only the text model is read."),
        ("quantization_config" in whole, "Weights are read as unquantised, despite quantization_config."),
    ]
    return [remark for applies, remark in remarks if applies]
