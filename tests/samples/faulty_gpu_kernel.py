import triton
import triton.language as tl


@triton.jit
def double(y, x, n, fault: tl.constexpr, block: tl.constexpr):
    tl.static_assert(fault != "bad_syntax", "this config cannot work")
    at = tl.program_id(0) * block + tl.arange(0, block)
    values = 2 * tl.load(x + at, mask=at < n)
    if fault == "illegal_address":
        tl.store(y + at.to(tl.int64) + (1 << 42), values)
    if fault == "endless":
        while tl.load(x, volatile=True) != 12345.0:
            values += 1
    if fault == "one_off":
        values += tl.where(at == 7, 0.01, 0.0)
    if fault == "into_input":
        tl.store(x + at, values, mask=at == 7)
    if fault == "too_much_shared":
        left = tl.load(x + tl.arange(0, 64)[:, None] * 1024 + tl.arange(0, 1024)[None, :]).to(tl.float16)
        right = tl.load(x + tl.arange(0, 1024)[:, None] * 64 + tl.arange(0, 64)[None, :]).to(tl.float16)
        values += tl.sum(tl.dot(left, right))
    if fault != "writes_nothing":
        tl.store(y + at, values, mask=at < n + (fault == "past_end"))
