/* Products with few rows. Their time is that of reading B, so B is read once, in place and in order. */

enum { THIN_M = 8, GROUP_M = 4, STREAM_VECTORS = SV, STREAM_N = STREAM_VECTORS * vector_width, STREAM_BLOCK_N = SBN };

/* Adds `stream_k` rows of B, scaled by `a`, to `rows` rows of sums that are stored tile after tile. */
INLINE void stream_rows(int rows, vector *restrict totals, const float *restrict a, const float *b,
                        int64_t b_stride, int64_t depth, int64_t columns) {
    for (int64_t column = 0; column < columns; column += STREAM_N, totals += STREAM_VECTORS) {
        /* The last tile moves left until it fits, and repeats some columns. */
        const float *b_row = b + smaller(column, columns - STREAM_N);
        const int64_t stride = padded_stride(round_up(columns, STREAM_N)) / vector_width;
        vector sums[GROUP_M][STREAM_VECTORS];
        EACH(i, rows) EACH(j, STREAM_VECTORS) sums[i][j] = totals[i * stride + j];
        UNROLL(SU) for (int64_t step = 0; step < depth; step++, b_row += b_stride) {
            if (SP) EACH(line, divide_up(STREAM_N, LINE_FLOATS)) prefetch_at(b_row, SP + line * LINE_FLOATS);
            EACH(i, rows) EACH(j, STREAM_VECTORS) sums[i][j] = multiply_add(sums[i][j], broadcast(a[step * THIN_M + i]), load(b_row + j * vector_width));
        }
        EACH(i, rows) EACH(j, STREAM_VECTORS) totals[i * stride + j] = sums[i][j];
    }
}

OUTLINE void stream_group(int rows, float *totals, const float *a, const float *b, int64_t b_stride, int64_t depth, int64_t columns) {
    if (rows == 1) stream_rows(1, (vector *)totals, a, b, b_stride, depth, columns);
    else if (rows == 2) stream_rows(2, (vector *)totals, a, b, b_stride, depth, columns);
    else if (rows == 3) stream_rows(3, (vector *)totals, a, b, b_stride, depth, columns);
    else stream_rows(4, (vector *)totals, a, b, b_stride, depth, columns);
}

/* B is row-major and at least STREAM_N wide. */
OUTLINE bool multiply_streaming(const struct product *p) {
    const int64_t width = even_block(p->n, STREAM_BLOCK_N, STREAM_N);
    struct scratch scratch = allocate(p->m * padded_stride(width));
    if (!scratch.allocation) return false;
    for (int64_t next = 0; next < p->n; next += width) {
        int64_t j = smaller(next, p->n - STREAM_N), columns = smaller(width, p->n - j), padded = round_up(columns, STREAM_N);
        struct matrix totals = {scratch.data, padded_stride(padded), 1};
        __builtin_memset(totals.data, 0, p->m * totals.row_stride * sizeof(float));
        for (int64_t step = 0; step < p->k; step += stream_k) {
            float a[stream_k * THIN_M];
            int64_t depth = smaller(stream_k, p->k - step);
            copy_matrix((struct matrix){a, THIN_M, 1}, transposed(corner(p->a, 0, step)), depth, p->m);
            for (int64_t i = 0; i < p->m; i += GROUP_M)
                stream_group(p->m - i, element(totals, i, 0), a + i, element(p->b, step, j), p->b.row_stride, depth, columns);
        }
        copy_matrix(corner(p->c, 0, j), totals, p->m, padded - STREAM_N);
        copy_matrix(corner(p->c, 0, j + columns - STREAM_N), corner(totals, 0, padded - STREAM_N), p->m, STREAM_N);
    }
    free(scratch.allocation);
    return true;
}

enum { DOT_N = 3, DOT_BLOCK_K = 4096 };

INLINE float sum_lanes(const vector *x) {
    quad sum = ((const quad *)x)[0];
    EACH(i, vector_width / 4 - 1) sum += ((const quad *)x)[i + 1];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

INLINE void dot_tile(int rows, vector totals[GROUP_M][DOT_N], const float *a, int64_t a_stride, const float *const b[DOT_N], int64_t depth, int64_t ahead) {
    vector sums[GROUP_M][DOT_N];
    EACH(i, rows) EACH(j, DOT_N) sums[i][j] = (vector){0};
    for (int64_t step = 0; step < depth; step += vector_width) {
        EACH(j, DOT_N) prefetch_at(b[j], step + ahead);
        EACH(i, rows) EACH(j, DOT_N) sums[i][j] = multiply_add(sums[i][j], load(a + i * a_stride + step), load(b[j] + step));
    }
    EACH(i, rows) EACH(j, DOT_N) totals[i][j] = sums[i][j];
}

OUTLINE void dot_group(const struct product *p, int64_t row, int64_t column, bool accumulate) {
    const int64_t rows = smaller(GROUP_M, p->m - row), columns = smaller(DOT_N, p->n - column);
    const int64_t whole = p->k / vector_width * vector_width, a_stride = p->a.row_stride, ahead = DOT_N * p->b.column_stride;
    const float *a = element(p->a, row, 0), *b[DOT_N];
    EACH(j, DOT_N) b[j] = element(p->b, 0, column + smaller(j, columns - 1));
    vector totals[GROUP_M][DOT_N];
    if (rows == 1) dot_tile(1, totals, a, a_stride, b, whole, ahead);
    else if (rows == 2) dot_tile(2, totals, a, a_stride, b, whole, ahead);
    else if (rows == 3) dot_tile(3, totals, a, a_stride, b, whole, ahead);
    else dot_tile(4, totals, a, a_stride, b, whole, ahead);
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++) {
            float sum = sum_lanes(&totals[i][j]), *c = element(p->c, row + i, column + j);
            for (int64_t step = whole; step < p->k; step++) sum += a[i * a_stride + step] * b[j][step];
            *c = accumulate ? *c + sum : sum;
        }
}

/* B is column-major. */
OUTLINE bool multiply_dots(const struct product *p) {
    const int64_t depth = even_block(p->k, DOT_BLOCK_K, LINE_FLOATS);
    struct scratch scratch = allocate(p->m * padded_stride(depth));
    if (!scratch.allocation) return false;
    struct product block = *p;
    block.a = (struct matrix){scratch.data, padded_stride(depth), 1};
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
