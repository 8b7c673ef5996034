// Dense convolution on Hopper, as gemm/cuda's product. The copy engine lays out the images' operand as it
// fetches it, 64 channels under one tap at a time, and supplies the padding.
//
//                      A                          B
//     forward          x, under each tap          w
//     data gradient    grad_y, under each tap     w, with its taps reversed
//     weight gradient  grad_y                     x, under each tap

#define tile_k 64
#define producers 1
#define out_dtype_fp32 (split_k > 16)  // so many parts are left to a second launch

#include "../gemm/cuda_operand.cuh"

constexpr bool SUMS_PIXELS = direction_weight_gradient;
using A = Operand<tile_m, !SUMS_PIXELS, cluster_n>;
using B = Operand<tile_n, direction_forward, cluster_m>;

#include "../gemm/cuda_pipeline.cuh"
#include "cuda_count.cuh"
#if out_dtype_fp32
#include "cuda_parts.cuh"
#endif

// The filter takes `places` along an axis: the first is at `origin`, and they are `stride` apart.
struct Axis { Count places; int origin, stride, taps, dilation; };

// A run is 64 of the channels that are read. The width is the first axis.
struct Layer {
    Axis axes[3];
    int runs, in_channels;

    INLINE Pixel pixel(int number) const {
        const auto along = [&](const Axis &axis) { return axis.origin + axis.places.take_digit(number) * axis.stride; };
        return {along(axes[0]), along(axes[1]), along(axes[2]), number};
    }
};

// Counts through the runs, and then the taps.
struct Term {
    int run = 0, tap = 0, digits[3] = {};

    INLINE Term(const Layer &layer, unsigned number) {
        if (!number) return;  // most start here, and a division is slow
        run = number % layer.runs, tap = number /= layer.runs;
#pragma unroll
        for (int axis = 0; axis < 3; axis++) digits[axis] = number % layer.axes[axis].taps, number /= layer.axes[axis].taps;
    }

    INLINE void advance(const Layer &layer) {
        bool carry = ++run == layer.runs;
        run = carry ? 0 : run, tap += carry;
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            carry = (digits[axis] += carry) == layer.axes[axis].taps;
            digits[axis] = carry ? 0 : digits[axis];
        }
    }

    INLINE Shift shift(const Layer &layer) const {
        const auto along = [&](int axis) { return uint16_t(digits[axis] * layer.axes[axis].dilation); };
        return {along(0), along(1), along(2)};
    }
};

struct Fetcher {
    const CUtensorMap &images, &matrix;
    const Layer &layer;
    Place place = {};
    uint64_t kept = cache_policy<false>(), streamed = cache_policy<stream>();

    // A tile has its pixels, and each step a term.
    INLINE auto convolving(const Job &job) const {
        const Pixel pixel = layer.pixel(job.row + place.across * A::SLICE);
        const int last_tap = layer.axes[0].taps * layer.axes[1].taps * layer.axes[2].taps - 1;
        return [this, &job, pixel, last_tap, term = Term(layer, job.first)](int, unsigned to, unsigned full) mutable {
            const int channel = term.run * LINE, column = (direction_forward ? term.tap : last_tap - term.tap) * layer.in_channels;
            barrier_arrive_expecting(full, STAGE_BYTES);
            fetch_pixels<(cluster_n > 1)>(
                images, channel, pixel, term.shift(layer), to + place.across * A::SLICE * LINE_BYTES, full, place.same_row, streamed);
            B::fetch(matrix, job.column + (direction_forward ? 0 : column), channel + (direction_forward ? column : 0),
                     to + A::BYTES, full, place.down, place.same_column, kept);
            term.advance(layer);
        };
    }

    // A tile has a term for each 64 columns, and each step its pixels.
    INLINE auto correlating(const Job &job) const {
        return [this, &job, first = Term(layer, job.column / LINE)](int at, unsigned to, unsigned full) {
            barrier_arrive_expecting(full, STAGE_BYTES);
            A::fetch(matrix, job.row, at, to, full, place.across, place.same_row, streamed);
            const Pixel pixel = layer.pixel(at + place.down * B::SLICE);
            to += A::BYTES + place.down * B::SLICE * LINE_BYTES;
            Term term = first;
#pragma unroll
            for (int square = 0; square < tile_n / LINE; square++, term.advance(layer))
                fetch_pixels<(cluster_m > 1)>(
                    images, term.run * LINE, pixel, term.shift(layer), to + square * SQUARE_BYTES, full, place.same_column, streamed);
        };
    }
};

#define AXIS_PARAMETERS(x) int x##_places, uint64_t x##_inverse, int x##_origin, int x##_stride, int x##_taps, int x##_dilation
#define AXIS(x) {{x##_places, x##_inverse}, x##_origin, x##_stride, x##_taps, x##_dilation}

extern "C" __global__ void __launch_bounds__(128 * (1 + consumers), 1) convolve(
    const __grid_constant__ CUtensorMap images, const __grid_constant__ CUtensorMap matrix,
    const __grid_constant__ CUtensorMap result_map, Result *result, float4 *partials, unsigned *arrivals, int m, int n,
    AXIS_PARAMETERS(width), AXIS_PARAMETERS(height), AXIS_PARAMETERS(depth), int runs, int in_channels,
    unsigned tiles_m, unsigned tiles_n, unsigned whole, unsigned cuts, unsigned parts, unsigned steps) {
    const Layer layer = {{AXIS(width), AXIS(height), AXIS(depth)}, runs, in_channels};
    const Schedule schedule = {tiles_m, tiles_n, whole, cuts, parts, steps};
    if (threadIdx.x < 32 && elected()) prefetch_map(images), prefetch_map(matrix);
#if out_dtype_fp32
    let_next_launch_start();
#endif

    multiply_tiles<out_dtype_fp32>(schedule, {result_map, result, m, n, partials, arrivals}, [&](Shared shared, int warp) {
        if (warp || !elected()) return;
        const Fetcher fetcher = {images, matrix, layer};
        if constexpr (SUMS_PIXELS) produce(shared, schedule, [&](const Job &job) { return fetcher.correlating(job); });
        else produce(shared, schedule, [&](const Job &job) { return fetcher.convolving(job); });
    });
}
