import json

import pytest

from dse.space.errors import InputError

LLAMA = {
    "hidden_size": 64,
    "intermediate_size": 100,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "num_hidden_layers": 3,
    "hidden_act": "silu",
    "vocab_size": 999,
}


def shapes(workload):
    return {(*entry.problem.only("mnk").values(),): entry.weight for entry in workload.entries}


def test_a_gated_model_with_grouped_heads(read):
    workload = read(json.dumps(LLAMA | {"torch_dtype": "bfloat16"}), tokens=[1, 7])
    layers = {(192, 64): 3, (64, 128): 3, (200, 64): 3, (64, 100): 3, (999, 64): 1}
    assert shapes(workload) == {(m, *shape): calls for m in (1, 7) for shape, calls in layers.items()}
    assert {(e.problem["dtype"], e.problem["layout"]) for e in workload.entries} == {("bf16", "rcr")}


def test_a_multimodal_model_gives_its_text_model(read):
    workload = read(json.dumps({"text_config": LLAMA, "vision_config": {}, "dtype": "float16"}))
    assert shapes(workload)[512, 200, 64] == 3 and workload.entries[0].problem["dtype"] == "fp16"
    assert "--tokens" in workload.notes[0] and "vision_config" in workload.notes[-1]


def test_gpt2_stores_its_weights_the_other_way_round(read):
    config = {"model_type": "gpt2", "n_embd": 8, "n_head": 2, "n_layer": 5, "n_inner": None, "vocab_size": 50}
    assert [(str(e.problem), e.weight) for e in read(json.dumps(config), tokens=[3]).entries] == [
        *((f"m=3,n={n},k={k},layout=rrr,bias=True", 5) for n, k in [(24, 8), (8, 8), (32, 8), (8, 32)]),
        ("m=3,n=50,k=8,layout=rcr", 1),
    ]


def test_t5_has_an_encoder_a_decoder_and_cross_attention(read):
    config = {"d_model": 16, "d_ff": 20, "d_kv": 4, "num_heads": 3, "num_layers": 2, "num_decoder_layers": 5}
    config |= {"is_encoder_decoder": True, "feed_forward_proj": "gated-gelu"}
    layers = {(36, 16): 7, (16, 12): 12, (12, 16): 5, (24, 16): 5, (40, 16): 7, (16, 20): 7}
    assert shapes(read(json.dumps(config), tokens=[1])) == {(1, *shape): n for shape, n in layers.items()}


def test_tokens_are_spread_over_the_experts(read):
    found = shapes(
        read(json.dumps(LLAMA | {"num_local_experts": 8, "num_experts_per_tok": 2}), tokens=[1, 64])
    )
    assert (found[1, 200, 64], found[16, 200, 64], found[64, 8, 64]) == (3 * 2, 3 * 8, 3)


def test_latent_attention_has_its_own_projections(read):
    ranks = {
        "q_lora_rank": 24,
        "kv_lora_rank": 12,
        "qk_nope_head_dim": 4,
        "qk_rope_head_dim": 2,
        "v_head_dim": 5,
    }
    found = list(shapes(read(json.dumps(LLAMA | ranks), tokens=[1])))
    assert found[:5] == [(1, 24, 64), (1, 48, 24), (1, 14, 64), (1, 72, 12), (1, 64, 40)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"name": "x"}', "neither a trace nor .*hidden_size"),
        ('{"hidden_size": 1,\n}', "line [12]: not valid JSON"),
        (json.dumps(LLAMA | {"head_dim": "wide"}), '"head_dim" must be a whole number'),
        (json.dumps(LLAMA | {"hidden_size": -1}), '"hidden_size" must be a whole number'),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)
