// Direct convolution for narrow groups, which reads its input once.
//
// A block keeps to tile_channels channels, and copies a tile of pixels with its halo into shared memory. Each
// warp writes 8 of those channels. It walks down rows of 16 places, loads each once for each column of the
// filter, and multiplies it on the tensor cores into every row of results that it reaches. The weights
// stay in registers. Groups of fewer than 8 channels form a block-diagonal matrix. Even a depthwise 7 × 7
// filter then takes 28 instructions for 128 results, where plain multiplications would take 196.
//
// The data gradient is the same walk over grad_y. With a stride, a place yields stride × stride pixels, each
// from the taps of its phase. The weight gradient multiplies the same rows by those of grad_y, keeps its sums
// over all of a block's tiles, and leaves them for a second launch to add up in a fixed order.

#include "cuda_tiles.cuh"

constexpr bool backward = direction_data_gradient;
constexpr int taps = filter_size * filter_size, filter_length = taps * group_width;
constexpr int step = backward ? 1 : stride, phases = backward ? stride : 1;
constexpr int window = (filter_size + phases - 1) / phases;  // the pixels along an axis that a place reads
constexpr int walked_rows = (warp_rows - 1) * step + window;

// A term is one octet of the group under one column of the window. The tensor cores take two at once.
constexpr int group_octets = (group_width + 7) / 8, terms = window * group_octets, pairs = (terms + 1) / 2;

using Halo = Tile<(tile_height - 1) * step + window, (tile_width - 1) * step + window, step>;
using Core = Tile<tile_height * phases, tile_width * phases, phases>;

// It is filter_size or more where a phase has no tap.
static __device__ constexpr int tap_of(int phase, int offset) {
    return backward ? phase + phases * (window - 1 - offset) : offset;
}

static __device__ constexpr bool starts_window(int y) { return y >= 0 && y % step == 0 && y / step < warp_rows; }

static __device__ int lane() { return threadIdx.x % 32; }
static __device__ int warp() { return threadIdx.x / 32; }
static __device__ int octet_of(int term) { return warp() / group_octets * group_octets + term % group_octets; }

// Where this lane's row of a term's matrix lies in the halo, at the top of a strip.
static __device__ int term_at(int term, int strip) {
    const int column = (strip_column(strip) + lane() % 8) * step + term / group_octets;
    return Halo::at(strip_row(strip) * step, column, octet_of(term));
}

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
        if (at < octets * filter_length) copy_later<false>(address(filters + at + gaps), from + at, at < present);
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

using Weights = unsigned[filter_size][filter_size][group_octets];

// Adds a pair of terms to one phase of a place.
static __device__ void add_pair(float *sums, uint4 pixels, const Weights &weights, int down, int phase, int pair) {
    const int first = 2 * pair, second = first + 1;
    const int first_tap = tap_of(phase, first / group_octets), second_tap = tap_of(phase, second / group_octets);
    const bool has_first = first_tap < filter_size, has_second = second < terms && second_tap < filter_size;
    const unsigned first_weights = has_first ? weights[down][first_tap][first % group_octets] : 0;
    const unsigned second_weights = has_second ? weights[down][second_tap][second % group_octets] : 0;
    if (has_first && has_second) multiply(sums, pixels, first_weights, second_weights);
    else if (has_first) multiply(sums, pixels.x, pixels.y, first_weights);
    else if (has_second) multiply(sums, pixels.z, pixels.w, second_weights);
}

// The sums of one row of places.
using Sums = float[phases * phases][4];

static __device__ void stage_row(uint4 *core, const Sums &sums, int place) {
#pragma unroll
    for (int part = 0; part < 2 * phases * phases; part++) {
        const int strip = part % 2, phase = part / 2;
        const int column = (strip_column(strip) + lane() / 4) * phases + phase % phases;
        uint4 *top = core + Core::at(strip_row(strip) * phases, column, warp());
        unsigned *octet = &top[(place * phases + phase / phases) * Core::row_length].x;
        octet[lane() % 4] = rounded_pair(sums[phase][2 * strip], sums[phase][2 * strip + 1]);
    }
}

static __device__ void convolve_tile(const uint4 *halo, uint4 *core, const Weights &weights) {
    // The assembler moves no load past a store. Prompt stores would stall it, and with none it would spill.
    constexpr int lag = terms * phases > 6 ? 1 : 2;
    Sums sums[warp_rows] = {};
#pragma unroll
    for (int y = 0; y < walked_rows + lag; y++) {
#pragma unroll
        for (int pair = 0; pair < pairs; pair++) {
            if (y >= walked_rows) continue;
            const int term = min(2 * pair + lane() / 16, terms - 1);
            const unsigned row = address(halo + term_at(term, lane() / 8 % 2)) + 16 * y * Halo::row_length;
            const bool both = 2 * pair + 1 < terms;
            const uint4 pixels = both ? load_matrices<4, false>(row) : load_matrices<2, false>(row);
#pragma unroll
            for (int at = 0; at < window * phases * phases; at++) {
                const int offset = at % window, phase = at / window, down = tap_of(phase / phases, offset);
                if (starts_window(y - offset) && down < filter_size)
                    add_pair(sums[(y - offset) / step][phase], pixels, weights, down, phase % phases, pair);
            }
        }
        const int top = y - lag - (window - 1);
        if (starts_window(top)) stage_row(core, sums[top / step], top / step);
    }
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
    Weights weights;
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
        [&](int stage) { convolve_tile(shared + stage * Halo::length, core, weights); },
        [&](int tile) { Core::store(core, target, corner(tile)); });
}

#else
#include "cuda_parts.cuh"

// For each row of the filter and pair of terms: the terms' 16 channels × the warp's 8.
using Sums = float[filter_size][pairs][4];

static __device__ void correlate_tile(const uint4 *halo, const uint4 *core, Sums &sums) {
    const int strip = lane() / 8 % 2;
    const unsigned top = address(core + Core::at(strip_row(strip), strip_column(strip) + lane() % 8, warp()));
    uint4 gradients[warp_rows];
#pragma unroll
    for (int y = 0; y < walked_rows; y++) {
        if (starts_window(y))
            gradients[y / step] = load_matrices<2, true>(top + 16 * (y / step) * Core::row_length);
#pragma unroll
        for (int pair = 0; pair < pairs; pair++) {
            const int term = min(2 * pair + lane() / 8 % 2, terms - 1);
            const unsigned row = address(halo + term_at(term, lane() / 16)) + 16 * y * Halo::row_length;
            const uint4 pixels = load_matrices<4, true>(row);
#pragma unroll
            for (int down = 0; down < filter_size; down++) {
                const int place = (y - down) / step;
                if (starts_window(y - down))
                    multiply(sums[down][pair], pixels, gradients[place].x, gradients[place].y);
            }
        }
    }
}

// The warp's 8 filters, in the order of grad_w. What lies between two groups is dropped.
static __device__ void lay_out(float *filters, const Sums &sums) {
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
static __device__ void leave_sums(float *part, float *shared, const Sums &sums, int channels) {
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
    Sums sums = {};
    for_each_tile(
        tiles,
        [&](int tile, int stage) {
            const Corner corner(tile, {down, down_inverse}, {across, across_inverse});
            Halo::fetch(halo(stage), {x, height, width, channels, top, left}, corner);
            Core::fetch(halo(stage) + Halo::length, {grad_y, out_height, out_width, channels, 0, 0}, corner);
        },
        [] { let_next_launch_start(); },
        [&](int stage) { correlate_tile(halo(stage), halo(stage) + Halo::length, sums); }, [](int) {});
    float *part = parts + 1ll * blockIdx.y * channels * filter_length;
    leave_sums(part, reinterpret_cast<float *>(shared), sums, channels);
}

#endif
