// Direct convolution of an image with very few channels, as in a network's first layer.
//
// What a place reads of one row of the image is contiguous, and short. A block copies it to shared memory for
// each place, padded to `row_octets` aligned octets. What is left is a filter one column wide.

#define tile_width 16
#define stages 2

#include "cuda_walk.cuh"

// A row is `length` elements. Place x reads `span` of them, from x × apart + left.
struct Source {
    const Half *values;
    int height, length, top, left, apart, span;
};

struct Halo {
    static constexpr int count = row_octets, per_column = count, row_length = count * tile_width;
    static constexpr int length = walked_rows * row_length;

    static __device__ int at(int term, int strip) { return term * tile_width + strip_column(strip) + lane() % 8; }

    // A thread keeps to one octet of one place.
    static __device__ void fetch(uint4 *halo, const Source &source, Corner corner) {
        constexpr int lines = threads / row_length;
        const int line = threadIdx.x / row_length, slot = threadIdx.x % row_length, skipped = slot / tile_width * 8;
        if (line >= lines) return;
        const int y = corner.row * stride + source.top + line;
        const int x = (corner.column + slot % tile_width) * source.apart + source.left + skipped;
        const int stop = max(0, min(8, min(source.span - skipped, source.length - x)));
        const unsigned wanted = (1 << stop) - 1 & 255 << max(0, min(8, -x));
        const Half *from = source.values + ((1ll * corner.image * source.height + y) * source.length + x);
#pragma unroll
        for (int row = 0; row < walked_rows; row += lines, from += 1ll * lines * source.length) {
            if (row + line >= walked_rows) break;
            const unsigned present = unsigned(y + row) < source.height ? wanted : 0;
            const auto one = [&](int at) { return present >> at & 1 ? unsigned(__ldg(from + at)) : 0u; };
            const auto pair = [&](int at) { return one(at) | one(at + 1) << 16; };
            halo[threadIdx.x + row * row_length] = {pair(0), pair(2), pair(4), pair(6)};
        }
    }
};
using Own = Walk<Halo>;

#if direction_weight_gradient
#include "cuda_parts.cuh"
#endif

// For the weight gradient `output` is grad_y, and `filters` has a part for each row of the grid.
__global__ void __launch_bounds__(threads, resident) convolve(
    const Half *x, Half *output, void *filters, int channels, int out_height, int out_width,
    int height, int length, int top, int left, int apart, int span,
    int tiles, int down, unsigned long long down_inverse, int across, unsigned long long across_inverse) {
    extern __shared__ __align__(128) uint4 shared[];
    const Source source = {x, height, length, top, left, apart, span};
    const Images images = {output, out_height, out_width, channels, 0, 0};
    const auto corner = [=](int tile) { return Corner(tile, {down, down_inverse}, {across, across_inverse}); };
    const auto halo = [&](int stage) { return shared + stage * Halo::length; };
    const auto core = [&](int stage) { return halo(stages) + stage * Core::length; };
    const int first = blockIdx.x * tile_channels + 8 * warp();

#if !direction_weight_gradient
    Own::Weights weights;
    const int room = first < channels ? span - lane() % 4 * 2 : 0;
    const Half *own = static_cast<const Half *>(filters) + (first + lane() / 4) * filter_size * span + lane() % 4 * 2;
#pragma unroll
    for (int at = 0; at < filter_size * row_octets; at++) {
        const int row = at / row_octets, octet = at % row_octets;
        const auto one = [&](int column) { return column < room ? unsigned(__ldg(own + row * span + column)) : 0u; };
        weights[row][0][octet] = one(8 * octet) | one(8 * octet + 1) << 16;
    }
    for_each_tile(
        tiles, [&](int tile, int stage) { Halo::fetch(halo(stage), source, corner(tile)); }, [] {},
        [&](int stage) { Own::convolve_tile(halo(stage), core(0), weights); },
        [&](int tile) { Core::store(core(0), images, corner(tile)); });
#else
    Own::Sums sums = {};
    for_each_tile(
        tiles,
        [&](int tile, int stage) {
            Core::fetch(core(stage), images, corner(tile));
            Halo::fetch(halo(stage), source, corner(tile));
        },
        [] { let_next_launch_start(); }, [&](int stage) { Own::correlate_tile(halo(stage), core(stage), sums); },
        [](int) {});
    const int room = first < channels ? span - lane() / 4 : 0;
    float *own = static_cast<float *>(filters) + (1ll * blockIdx.y * channels + first + lane() % 4 * 2) * filter_size * span;
#pragma unroll
    for (int at = 0; at < 2 * filter_size * row_octets; at++) {
        const int line = at / row_octets, octet = at % row_octets;  // of two filters, one after the other
        if (8 * octet < room)
            own[line * span + 8 * octet + lane() / 4] = sums[line % filter_size][octet / 2][octet % 2 * 2 + line / filter_size];
    }
#endif
}
