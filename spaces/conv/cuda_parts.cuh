// The weight gradient's second launch, which adds up its parts in a fixed order. It needs `rounded_pair`.
#pragma once

static __device__ void let_next_launch_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}
static __device__ void wait_for_previous_launch() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// A part is `length` vectors of four weights. 2^sharing lanes of a warp share each vector's parts.
// With the bounds, the assembler issues all of a round's loads before it adds any.
__global__ void __launch_bounds__(128, 1) add_parts(
    uint2 *grad_w, const float4 *parts, int length, int count, int sharing) {
    const int vectors = 32 >> sharing, lane = threadIdx.x % 32;
    const int at = (blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32) * vectors + (lane & (vectors - 1));
    float4 sum = {};
    wait_for_previous_launch();
    for (int first = lane >> (5 - sharing); first < count; first += 8 << sharing) {
        float4 found[8] = {};
#pragma unroll
        for (int load = 0; load < 8; load++) {
            const int part = first + (load << sharing);
            if (part < count && at < length) found[load] = __ldcg(parts + 1ll * part * length + at);
        }
#pragma unroll
        for (const float4 &one : found) sum = {sum.x + one.x, sum.y + one.y, sum.z + one.z, sum.w + one.w};
    }
    for (int flip = vectors; flip < 32; flip *= 2) {
        const auto both = [=](float own) { return own + __shfl_xor_sync(~0u, own, flip); };
        sum = {both(sum.x), both(sum.y), both(sum.z), both(sum.w)};
    }
    if (lane < vectors && at < length) grad_w[at] = {rounded_pair(sum.x, sum.y), rounded_pair(sum.z, sum.w)};
}
