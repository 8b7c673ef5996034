// Direct convolution for narrow groups, which reads its input once.
//
// A block keeps to tile_channels channels, and copies a tile of pixels with its halo into shared memory.
// Groups of fewer than 8 channels form a block-diagonal matrix. Even a depthwise 7 × 7 filter then takes 28
// instructions for 128 results, where plain multiplications would take 196.

#include "cuda_walk.cuh"

constexpr int taps = filter_size * filter_size, filter_length = taps * group_width;

// A term is one octet of the group under one column of the window.
constexpr int group_octets = (group_width + 7) / 8, terms = window * group_octets;

using Halo = Tile<(tile_height - 1) * step + window, (tile_width - 1) * step + window, step>;

static __device__ int octet_of(int term) { return warp() / group_octets * group_octets + term % group_octets; }

struct Terms {
    static constexpr int count = terms, per_column = group_octets, row_length = Halo::row_length;

    static __device__ int at(int term, int strip) {
        const int column = (strip_column(strip) + lane() % 8) * step + term / group_octets;
        return Halo::at(strip_row(strip) * step, column, octet_of(term));
    }
};
using Own = Walk<Terms>;

#if !direction_weight_gradient

// The filters of the block's output channels. An odd number of octets between them avoids bank conflicts.
constexpr int filter_pitch = filter_length + (group_octets > 1 ? 8 : 0);

static __device__ void fetch_filters(uint4 *filters, const Half *w, int channels) {
    const int first = blockIdx.x * tile_channels;
    const unsigned present = min(channels - first, tile_channels) / 8 * filter_length;
    const uint4 *from = reinterpret_cast<const uint4 *>(w + 1ll * first * filter_length);
#pragma unroll
    for (int round = 0; round < octets * filter_length; round += threads) {
        const unsigned at = round + threadIdx.x, gaps = group_octets > 1 ? at / (taps * group_octets) : 0;
        if (at < octets * filter_length) copy_later(address(filters + at + gaps), from + at, at < present);
    }
    commit_copies();
}

// This lane's part of the matrix that takes one octet of the group to the warp's, at one tap.
static __device__ unsigned weight_pair(const Half *filters, int tap, int octet) {
    const unsigned written = 8 * warp() + lane() / 4, read = 8 * octet + lane() % 4 * 2;
    const auto weight = [=](unsigned out, unsigned in) {
        return filters + out * filter_pitch + tap * group_width + in % group_width;
    };
    if (group_width == 1)
        return *weight(written, written) * (written == read ? 1u : written == read + 1 ? 1u << 16 : 0);
    const unsigned pair = backward ? *weight(read, written) | unsigned(*weight(read + 1, written)) << 16
                                   : *reinterpret_cast<const unsigned *>(weight(written, read));
    return group_width >= 8 || written / group_width == read / group_width ? pair : 0;
}

__global__ void __launch_bounds__(threads, resident) convolve(
    Half *read, Half *written, const Half *w, int channels,
    int read_height, int read_width, int read_top, int read_left,
    int written_height, int written_width, int written_top, int written_left,
    int tiles, int down, unsigned long long down_inverse, int across, unsigned long long across_inverse) {
    extern __shared__ __align__(128) uint4 shared[];
    uint4 *const core = shared + stages * Halo::length;  // the filters pass through it first
    const Images source = {read, read_height, read_width, channels, read_top, read_left};
    const Images target = {written, written_height, written_width, channels, written_top, written_left};
    const auto corner = [=](int tile) { return Corner(tile, {down, down_inverse}, {across, across_inverse}); };
    Own::Weights weights;
    fetch_filters(core, w, channels);
    for_each_tile(
        tiles, [&](int tile, int stage) { Halo::fetch(shared + stage * Halo::length, source, corner(tile)); },
        [&] {
            wait_for_copies_but<stages>();
            __syncthreads();
#pragma unroll
            for (int at = 0; at < taps * group_octets; at++) {
                const int tap = at / group_octets;
                weights[tap / filter_size][tap % filter_size][at % group_octets] =
                    weight_pair(reinterpret_cast<const Half *>(core), tap, octet_of(at));
            }
        },
        [&](int stage) { Own::convolve_tile(shared + stage * Halo::length, core, weights); },
        [&](int tile) { Core::store(core, target, corner(tile)); });
}

#else
#include "cuda_parts.cuh"

// The warp's 8 filters, in the order of grad_w. What lies between two groups is dropped.
static __device__ void lay_out(float *filters, const Own::Sums &sums) {
#pragma unroll
    for (int column = 0; column < 2; column++) {
        const unsigned out = lane() % 4 * 2 + column, in = lane() / 4;
        if (out / group_width != in / group_width) continue;
        float *filter = filters + out * filter_length + in % group_width;
#pragma unroll
        for (int at = 0; at < filter_size * terms; at++) {
            const int down = at / terms, term = at % terms;
            filter[at * (group_width / group_octets)] = sums[down][term / 2][term % 2 * 2 + column];
        }
    }
}

// Groups that would write parts of sectors go through shared memory.
static __device__ void leave_sums(float *part, float *shared, const Own::Sums &sums, int channels) {
    const int first = blockIdx.x * tile_channels + 8 * warp();
    if (first >= channels) return;
    float *own = part + first * filter_length, *staged = shared + 8 * warp() * filter_length;
    if (group_width >= 8) return lay_out(own, sums);
    lay_out(staged, sums);
    __syncwarp();
    for (int at = lane(); at < 2 * filter_length; at += 32)
        reinterpret_cast<float4 *>(own)[at] = reinterpret_cast<const float4 *>(staged)[at];
}

__global__ void __launch_bounds__(threads, resident) correlate(
    Half *x, Half *grad_y, float *parts, int channels, int height, int width, int top, int left,
    int out_height, int out_width,
    int tiles, int down, unsigned long long down_inverse, int across, unsigned long long across_inverse) {
    extern __shared__ __align__(128) uint4 shared[];
    const auto halo = [&](int stage) { return shared + stage * (Halo::length + Core::length); };
    Own::Sums sums = {};
    for_each_tile(
        tiles,
        [&](int tile, int stage) {
            const Corner corner(tile, {down, down_inverse}, {across, across_inverse});
            Halo::fetch(halo(stage), {x, height, width, channels, top, left}, corner);
            Core::fetch(halo(stage) + Halo::length, {grad_y, out_height, out_width, channels, 0, 0}, corner);
        },
        [] { let_next_launch_start(); },
        [&](int stage) { Own::correlate_tile(halo(stage), halo(stage) + Halo::length, sums); }, [](int) {});
    float *part = parts + 1ll * blockIdx.y * channels * filter_length;
    leave_sums(part, reinterpret_cast<float *>(shared), sums, channels);
}

#endif
