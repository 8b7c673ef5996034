"""One name for each element type, however a framework or library spells it."""

import re
from functools import lru_cache

_SPELLINGS = {
    "fp64": "f64 float64 double",
    "fp32": "f32 float32 float single",
    "tf32": "xf32 tfloat32",
    "fp16": "f16 float16 half",
    "bf16": "bfloat16 bfp16 b16",
    "fp8": "f8 float8 fp8e4m3 float8e4m3 float8e4m3fn e4m3",
    "fp8_e5m2": "bf8 float8e5m2 e5m2",
    "fp8_fnuz": "f8fnuz float8e4m3fnuz",
    "fp8_e5m2_fnuz": "bf8fnuz float8e5m2fnuz",
    "fp4": "f4 fp4x2 float4e2m1fnx2",
    "int8": "i8 signedchar char",
    "uint8": "u8 unsignedchar byte",
    "int16": "i16 short shortint",
    "int32": "i32 int",
    "int64": "i64 long longint",
    "complex64": "f32c cfloat complexfloat",
    "complex128": "f64c cdouble complexdouble",
}
DTYPES = tuple(_SPELLINGS)
_NAMES = {
    spelling: name
    for name, others in _SPELLINGS.items()
    for spelling in [name.replace("_", ""), *others.split()]
}


def dtype_name(spelling: object) -> str | None:
    """`torch.bfloat16`, `c10::BFloat16` and `bf16_r` are all `bf16`. None for an unknown type."""
    return _known_name(str(spelling))


@lru_cache(maxsize=256)
def _known_name(spelling: str) -> str | None:
    word = re.sub(r"^(torch\.|np\.|numpy\.|tl\.|dtypes\.|c10::|at::)|_r$", "", spelling.strip().lower())
    return _NAMES.get(re.sub(r"[\s_<>-]", "", word))
