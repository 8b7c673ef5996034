/* The general product: register tiles over a packed block of B. */

enum { TILE_N = tile_vectors * vector_width };

/* The part of the next block of B that is still to be prefetched: bands of BAND_N columns, each top to bottom. */
enum { BAND_LINES = (unroll * TILE_N / BD + LINE_FLOATS - 1) / LINE_FLOATS, BAND_N = BAND_LINES * LINE_FLOATS };
struct lookahead {
    const float *data;
    int64_t row, column, columns;
};

/* A row of register tiles: a few rows of A times `strips` strips of B, each TILE_N wide. */
struct sweep {
    const float *a, *b;
    float *packed_b, *c;
    int64_t a_stride, b_stride, c_stride, depth, strips;
    bool accumulate;
    struct lookahead next;
};

INLINE void multiply_step(int rows, int vectors, vector sums[tile_m][tile_vectors], const float *a, int64_t a_stride, const float *b, float *packed, bool packs) {
    vector b_row[tile_vectors];
    EACH(j, vectors) b_row[j] = load(packs ? b + j * vector_width : packed + j * vector_width);
    if (packs) EACH(j, vectors) ((vector *)packed)[j] = b_row[j];
    EACH(i, rows) {
        vector a_value = broadcast(a[i * a_stride]);
        EACH(j, vectors) sums[i][j] = multiply_add(sums[i][j], a_value, b_row[j]);
    }
}

INLINE void multiply_tile(int rows, int vectors, bool packs, struct sweep *s, int64_t strip) {
    const int64_t a_stride = s->a_stride, b_stride = s->b_stride, c_stride = s->c_stride;
    const float *a = s->a, *a_end = a + s->depth, *b = packs ? s->b + strip * TILE_N : NULL;
    float *packed = s->packed_b + strip * s->depth * TILE_N, *c = s->c + strip * TILE_N;
    vector sums[tile_m][tile_vectors];
    EACH(i, rows) EACH(j, vectors) sums[i][j] = (vector){0};
    if (PC) EACH(i, rows) EACH(line, divide_up(TILE_N, LINE_FLOATS)) prefetch_at(c, i * c_stride + TILE_N - 1 - line * LINE_FLOATS);
    if (rows == tile_m && vectors == tile_vectors) {
        const float *ahead = a;
        int64_t ahead_stride = 0;
        if (PB && s->next.column < s->next.columns && !(packs && PB == 2)) {
            ahead = s->next.data + s->next.row * b_stride + s->next.column + 15, ahead_stride = b_stride;
            s->next.row += s->depth / unroll;
            if (s->next.row >= s->depth) s->next.row = 0, s->next.column += BAND_N;
        } else if (PA && strip < tile_m) ahead = a + (tile_m + strip) * a_stride, ahead_stride = unroll;
        for (int64_t left = s->depth / unroll; left > 0; left--, ahead += ahead_stride) {
            EACH(u, unroll) {
                if (PB) EACH(line, BAND_LINES) if (line * unroll / BAND_LINES == u) prefetch_at(ahead, line * LINE_FLOATS);
                multiply_step(rows, vectors, sums, a++, a_stride, b, packed, packs);
                if (packs && (PD || PR)) prefetch_at(b, PD * b_stride + PR * TILE_N + 15);
                packed += TILE_N;
                if (packs) b += b_stride;
            }
        }
    }
    for (; a != a_end; a++, packed += TILE_N) {
        multiply_step(rows, vectors, sums, a, a_stride, b, packed, packs);
        if (packs) b += b_stride;
    }
    if (s->accumulate) EACH(i, rows) EACH(j, vectors) sums[i][j] += ((vector *)(c + i * c_stride))[j];
    EACH(i, rows) EACH(j, vectors) ((vector *)(c + i * c_stride))[j] = sums[i][j];
}

INLINE void multiply_tiles(int rows, int vectors, bool packs, struct sweep *s) {
    for (int64_t strip = 0; strip < s->strips; strip++) multiply_tile(rows, vectors, packs, s, strip);
}

OUTLINE void sweep_packing(struct sweep *s) { multiply_tiles(tile_m, tile_vectors, true, s); }
OUTLINE void sweep_full(struct sweep *s) { multiply_tiles(tile_m, tile_vectors, false, s); }

OUTLINE void sweep_partial(struct sweep *s, int rows, int vectors) {
#define SHORT(count) if (count < tile_m && rows == count) multiply_tiles(count, tile_vectors, false, s); else
#define NARROW(count) if (count < tile_vectors && vectors <= count) multiply_tiles(tile_m, count, false, s); else
    SHORT(1) SHORT(2) SHORT(3) SHORT(4) SHORT(5) SHORT(6) SHORT(7) NARROW(1) NARROW(2) sweep_full(s);
}

/* The last strip may be narrower than a tile, so its tile of C passes through a buffer. */
OUTLINE void sweep_edge(struct sweep s, int rows, int columns) {
    float buffer[tile_m * TILE_N] __attribute__((aligned(64))) = {0};
    float *c = s.c + s.strips * TILE_N;
    int64_t c_stride = s.c_stride;
    if (s.accumulate) copy_rows(buffer, TILE_N, c, c_stride, rows, columns);
    s.packed_b += s.strips * s.depth * TILE_N;
    s.c = buffer, s.c_stride = TILE_N, s.strips = 1;
    sweep_partial(&s, rows, divide_up(columns, vector_width));
    copy_rows(c, c_stride, buffer, TILE_N, rows, columns);
}

/* Packs the columns of B from `first` on as strips, the last of them padded with zeros. */
static void pack_strips(float *packed, const struct product *p, int64_t first) {
    for (int64_t j = first; j < p->n; j += TILE_N) {
        struct matrix strip = {packed + j * p->k, TILE_N, 1};
        if (p->n - j < TILE_N) __builtin_memset(strip.data, 0, p->k * TILE_N * sizeof(float));
        copy_matrix(strip, corner(p->b, 0, j), p->k, smaller(TILE_N, p->n - j));
    }
}

/* A and C are row-major here. */
OUTLINE void multiply_block(const struct product *p, float *packed_b, bool accumulate, struct lookahead next) {
    struct sweep s = {.b = p->b.data, .packed_b = packed_b, .a_stride = p->a.row_stride,
                      .b_stride = p->b.row_stride, .c_stride = p->c.row_stride, .depth = p->k,
                      .strips = p->n / TILE_N, .accumulate = accumulate, .next = next};
    bool packs_in_sweep = p->b.column_stride == 1 && p->m >= tile_m;
    pack_strips(packed_b, p, packs_in_sweep ? s.strips * TILE_N : 0);
    for (int64_t i = 0, rows; i < p->m; i += rows) {
        /* Too few sums cannot hide the latency of a multiply-add, so the last two tiles share their rows. */
        int64_t left = p->m - i;
        rows = i > 0 && left > tile_m && left < 2 * tile_m - 2 ? (left + 1) / 2 : smaller(left, tile_m);
        s.a = element(p->a, i, 0);
        s.c = element(p->c, i, 0);
        if (i == 0 && packs_in_sweep) sweep_packing(&s);
        else if (rows == tile_m) sweep_full(&s);
        else sweep_partial(&s, rows, tile_vectors);
        if (p->n % TILE_N) sweep_edge(s, rows, p->n % TILE_N);
    }
}

OUTLINE bool multiply_blocked(const struct product *p) {
    const int64_t height = even_block(p->m, block_m, tile_m), width = even_block(p->n, block_n, TILE_N);
    const int64_t depth = even_block(p->k, block_k, LINE_FLOATS);
    const bool copies_a = pack_a || p->a.column_stride != 1, copies_c = p->c.column_stride != 1;
    const int64_t a_floats = copies_a * height * padded_stride(depth), c_floats = copies_c * height * padded_stride(p->n);
    struct scratch scratch = allocate(a_floats + c_floats + depth * width);
    if (!scratch.allocation) return false;
    struct matrix a_copy = {scratch.data, padded_stride(depth), 1}, c_copy = {scratch.data + a_floats, padded_stride(p->n), 1};
    for (int64_t i = 0; i < p->m; i += height) {
        int64_t rows = smaller(height, p->m - i);
        struct matrix c = copies_c ? c_copy : corner(p->c, i, 0);
        for (int64_t step = 0; step < p->k; step += depth) {
            struct product block = {.a = copies_a ? a_copy : corner(p->a, i, step), .m = rows, .k = smaller(depth, p->k - step)};
            if (copies_a) copy_matrix(a_copy, corner(p->a, i, step), rows, block.k);
            for (int64_t j = 0; j < p->n; j += width) {
                block.b = corner(p->b, step, j);
                block.c = corner(c, 0, j);
                block.n = smaller(width, p->n - j);
                struct lookahead next = {0};
                if (p->b.column_stride == 1 && j + width < p->n) next = (struct lookahead){element(p->b, step, j + width), 0, 0, width};
                else if (p->b.column_stride == 1 && step + depth < p->k) next = (struct lookahead){element(p->b, step + depth, 0), 0, 0, width};
                multiply_block(&block, scratch.data + a_floats + c_floats, step > 0, next);
            }
        }
        if (copies_c) copy_matrix(corner(p->c, i, 0), c_copy, rows, p->n);
    }
    free(scratch.allocation);
    return true;
}
