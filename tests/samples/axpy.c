#include <stdint.h>

typedef float vector __attribute__((vector_size(4 * vector_width), aligned(4)));

__attribute__((optimize("no-tree-vectorize"))) void axpy(float *y, const float *x, int64_t n) {
    int64_t i = 0;
    for (; i + vector_width * unroll <= n; i += vector_width * unroll)
        for (int at = 0; at < vector_width * unroll; at += vector_width)
            *(vector *)(y + i + at) += 2 * *(const vector *)(x + i + at);
    for (; i < n; i += vector_width) *(vector *)(y + i) += 2 * *(const vector *)(x + i);
}
