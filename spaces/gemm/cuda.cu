// C = A·B in fp16 or bf16 on Hopper, summed in fp32.
#include "cuda_operand.cuh"

using A = Operand<tile_m, layout_rrr || layout_rcr, cluster_n>;
using B = Operand<tile_n, layout_rcr || layout_ccr, cluster_m>;

#include "cuda_pipeline.cuh"

// `a_bytes` is what the copy engine brings of A for a stage, or 0 if it cannot address A and B.
extern "C" __global__ void __launch_bounds__(128 * (1 + consumers), persistent ? 1 : 2) gemm(
    const __grid_constant__ CUtensorMap a_map, const __grid_constant__ CUtensorMap b_map,
    const __grid_constant__ CUtensorMap c_map, const uint16_t *a, const uint16_t *b, Result *c,
    float4 *partials, unsigned *arrivals, int m, int n, int k, int a_bytes,
    unsigned tiles_m, unsigned tiles_n, unsigned whole, unsigned cuts, unsigned parts, unsigned steps) {
    const Schedule schedule = {tiles_m, tiles_n, whole, cuts, parts, steps};
    if (threadIdx.x < 32 && a_bytes && elected()) prefetch_map(a_map), prefetch_map(b_map);

    multiply_tiles<false>(schedule, {c_map, c, m, n, partials, arrivals}, [&](Shared shared, int warp) {
        if (__builtin_expect(!a_bytes, 0)) {
            produce(shared, schedule, [&](const Job &job) {
                return [&](int at, unsigned to, unsigned full) {
                    A::gather(a, m, k, job.row, at, to);
                    B::gather(b, n, k, job.column, at, to + A::BYTES);
                    publish_shared();
                    sync_first_warpgroup();
                    if (threadIdx.x < producers) barrier_arrive(full);
                };
            });
        } else if (warp < producers && elected()) {
            const bool for_a = warp == producers - 1, for_b = producers == 1 || warp == 0;
            const Place place;
            const uint64_t a_policy = cache_policy<false>(), b_policy = cache_policy<stream_b>();
            produce(shared, schedule, [&](const Job &job) {
                return [&](int at, unsigned to, unsigned full) {
                    barrier_arrive_expecting(full, for_a * a_bytes + for_b * B::BYTES);
                    if (for_b) B::fetch(b_map, job.column, at, to + A::BYTES, full, place.down, place.same_column, b_policy);
                    if (for_a) A::fetch(a_map, job.row, at, to, full, place.across, place.same_row, a_policy);
                };
            });
        }
    });
}
