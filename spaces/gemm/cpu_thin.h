/* Products with few rows. Their time is that of reading B, so B is read once and in place. */

enum {
    THIN_M = 8,
    /* Rows held in registers. A group of three is padded to four. */
    GROUP_M = 4,
    STREAM_VECTORS = 2,
    STREAM_N = STREAM_VECTORS * vector_width,
    STREAM_BLOCK_N = 4096,
    TOTALS_STRIDE = STREAM_BLOCK_N + LINE_FLOATS,
    DOT_N = 3,
    DOT_BLOCK_K = 4096,
};

/* Adds `depth` rows of B, each scaled by THIN_M values in `a`, to running totals. */
struct stream {
    float *totals;
    const float *a, *b;
    int64_t b_stride, columns;
};

INLINE void stream_rows(int rows, int depth, const struct stream *shared) {
    const struct stream s = *shared;
    for (int64_t column = 0; column < s.columns; column += STREAM_N) {
        /* The last tile of B moves left until it fits; its totals keep their own place. */
        const float *b = s.b + smaller(column, s.columns - STREAM_N);
        float *totals = s.totals + column;
        vector sums[GROUP_M][STREAM_VECTORS], b_row[STREAM_VECTORS];
        EACH(i, rows) EACH(j, STREAM_VECTORS) sums[i][j] = load(totals + i * TOTALS_STRIDE + j * vector_width);
        EACH(step, depth) {
            EACH(j, STREAM_VECTORS) b_row[j] = load(b + j * vector_width);
            EACH(i, rows) {
                vector a_value = broadcast(s.a[step * THIN_M + i]);
                EACH(j, STREAM_VECTORS) sums[i][j] = multiply_add(sums[i][j], a_value, b_row[j]);
            }
            b = opaque(b + s.b_stride);
        }
        EACH(i, rows) EACH(j, STREAM_VECTORS) store(totals + i * TOTALS_STRIDE + j * vector_width, sums[i][j]);
    }
}

OUTLINE void stream_group(const struct stream *s, int64_t rows, int64_t depth) {
    if (depth == 1) stream_rows(GROUP_M, 1, s);
    else if (rows == 1) stream_rows(1, stream_k, s);
    else if (rows == 2) stream_rows(2, stream_k, s);
    else stream_rows(GROUP_M, stream_k, s);
}

/* B is cut into stream_k bands of rows, which are read side by side. Each band is one long
 * run of addresses, which the hardware prefetcher follows without starting over. */
INLINE void stream_panel(const struct product *p, struct matrix totals) {
    const int64_t band = p->k / stream_k;
    float a[stream_k * THIN_M] = {0};
    for (int64_t pass = 0; pass < band + p->k % stream_k; pass++) {
        /* The rows below the last band go one at a time. */
        const int64_t depth = pass < band ? stream_k : 1, first = pass < band ? pass : pass + band * (stream_k - 1);
        for (int64_t i = 0; i < p->m; i++)
            for (int64_t step = 0; step < depth; step++) a[step * THIN_M + i] = *element(p->a, i, first + step * band);
        for (int64_t i = 0; i < p->m; i += GROUP_M) {
            struct stream s = {element(totals, i, 0), a + i, element(p->b, first, 0), band * p->b.row_stride, p->n};
            stream_group(&s, p->m - i, depth);
        }
    }
}

/* B is row-major and at least STREAM_N wide. */
OUTLINE bool multiply_streaming(const struct product *p) {
    const int64_t width = even_block(p->n, STREAM_BLOCK_N, STREAM_N);
    struct scratch scratch = allocate(round_up(p->m, GROUP_M) * TOTALS_STRIDE);
    if (!scratch.allocation) return false;
    const struct matrix totals = {scratch.data, TOTALS_STRIDE, 1};
    for (int64_t j = 0; j < p->n; j += width) {
        const struct product panel = part_of(p, 0, smaller(j, p->n - STREAM_N), p->m, width);
        const int64_t last_tile = round_up(panel.n, STREAM_N) - STREAM_N;
        for (int64_t i = 0; i < round_up(p->m, GROUP_M); i++) clear(element(totals, i, 0), width);
        stream_panel(&panel, totals);
        copy_matrix(panel.c, totals, p->m, last_tile);
        copy_matrix(corner(panel.c, 0, panel.n - STREAM_N), corner(totals, 0, last_tile), p->m, STREAM_N);
    }
    free(scratch.allocation);
    return true;
}

INLINE float sum_lanes(const vector *x) {
    quad sum = ((const quad *)x)[0];
    EACH(i, vector_width / 4 - 1) sum += ((const quad *)x)[i + 1];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

/* Leaves each dot product spread over a vector's lanes, and without the steps that do not fill a vector. */
INLINE void dot_tile(int rows, vector totals[GROUP_M][DOT_N], const struct product *p, const float *a,
                     const float *const b[DOT_N]) {
    vector sums[GROUP_M][DOT_N], b_part[DOT_N];
    EACH(i, rows) EACH(j, DOT_N) sums[i][j] = (vector){0};
    for (int64_t step = 0; step + vector_width <= p->k; step += vector_width) {
        EACH(j, DOT_N) b_part[j] = load(b[j] + step);
        EACH(j, DOT_N) prefetch(b[j] + step, DOT_N * p->b.column_stride);
        EACH(i, rows) {
            vector a_part = load(a + i * p->a.row_stride + step);
            EACH(j, DOT_N) sums[i][j] = multiply_add(sums[i][j], a_part, b_part[j]);
        }
    }
    EACH(i, rows) EACH(j, DOT_N) totals[i][j] = sums[i][j];
}

OUTLINE void dot_group(const struct product *p, int64_t row, int64_t column, bool accumulate) {
    const int64_t rows = smaller(GROUP_M, p->m - row), columns = smaller(DOT_N, p->n - column);
    const float *a = element(p->a, row, 0), *b[DOT_N];
    EACH(j, DOT_N) b[j] = element(p->b, 0, column + smaller(j, columns - 1));
    vector totals[GROUP_M][DOT_N];
    if (rows == 1) dot_tile(1, totals, p, a, b);
    else if (rows == 2) dot_tile(2, totals, p, a, b);
    else dot_tile(GROUP_M, totals, p, a, b);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            float sum = sum_lanes(&totals[i][j]), *c = element(p->c, row + i, column + j);
            for (int64_t step = p->k & -vector_width; step < p->k; step++) sum += a[i * p->a.row_stride + step] * b[j][step];
            *c = accumulate ? *c + sum : sum;
        }
}

/* B is column-major, so each element of C is the dot product of two contiguous runs. */
OUTLINE bool multiply_dots(const struct product *p) {
    const int64_t depth = even_block(p->k, DOT_BLOCK_K, LINE_FLOATS), a_stride = padded_stride(depth);
    struct scratch scratch = allocate(round_up(p->m, GROUP_M) * a_stride);
    if (!scratch.allocation) return false;
    struct product block = *p;
    block.a = (struct matrix){scratch.data, a_stride, 1};
    if (p->m % GROUP_M == 3) clear(element(block.a, p->m, 0), depth);
    for (int64_t step = 0; step < p->k; step += depth) {
        block.b = corner(p->b, step, 0);
        block.k = smaller(depth, p->k - step);
        copy_matrix(block.a, corner(p->a, 0, step), p->m, block.k);
        for (int64_t j = 0; j < p->n; j += DOT_N)
            for (int64_t i = 0; i < p->m; i += GROUP_M) dot_group(&block, i, j, step > 0);
    }
    free(scratch.allocation);
    return true;
}
