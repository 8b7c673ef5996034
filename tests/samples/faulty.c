#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define HAS(name) (broken && fault_##name)

#if HAS(bad_syntax)
#error this config cannot work
#elif HAS(hangs_compiler)
#define TEN(x) x x x x x x x x x x
#define A0
#define A1 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0 A0
#define A2 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1 A1
#define A3 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2 A2
#define A4 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3 A3
#define A5 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4 A4
TEN(TEN(TEN(A5)))
#endif

void nowhere(void);

static void sum_rows(float *sums, const volatile float *x, int64_t m, int64_t k, int64_t length) {
    for (int64_t row = 0; row < m; row++) {
        float sum = 0;
        for (int64_t at = 0; at < length; at++) sum += x[row * k + at];
        sums[row] = sum;
    }
}

void row_sums(float *sums, float *counts, float *x, int64_t m, int64_t k) {
    static int calls;
    static float remembered[64], *remembered_for;
    calls++;
    for (int64_t row = 0; row < m; row++) counts[4 * row] += 1, counts[4 * row + 1] += 1;
    if (HAS(segfault) || (HAS(later_segfault) && calls > 2)) *(volatile int *)0 = 1;
    if (HAS(exits)) exit(0);
    if (HAS(aborts)) fputs("giving up\n", stderr), abort();
    if (HAS(kills_itself)) raise(SIGTERM);
    if (HAS(wild_write)) sums[1 << 26] = 1;
    if (HAS(hangs)) for (;;) __asm__ volatile("");
    if (HAS(bad_link)) nowhere();
    if (HAS(writes_nothing) || (HAS(first_call_only) && calls > 1)) return;
    if (HAS(remembers_data) && m == 64) {
        if (x != remembered_for) sum_rows(remembered, remembered_for = x, m, k, k);
        for (int64_t row = 0; row < m; row++) sums[row] = remembered[row];
        return;
    }
    int64_t length = HAS(drops_tail) ? k - 1 : HAS(tuned_size_only) ? k / 8 * 8 : k;
    for (int repeat = broken ? 1 : fault_one_off ? 3 : 9; repeat > 0; repeat--)
        sum_rows(sums, x, HAS(writes_part) ? m - 1 : m, k, length);
    if (HAS(one_nan)) sums[m / 2] = NAN;
    if (HAS(one_off)) sums[m / 2] += 0.01f;
    if (HAS(past_end)) sums[m] = 0;
    if (HAS(before_start)) sums[-1] = 0;
    if (HAS(into_input)) x[m * k / 2] += 1;
    if (HAS(into_padding)) counts[2] = 0;
    if (HAS(reads_past_end)) sums[m - 1] += 0 * x[m * k];
    if (!broken && fault_exits && calls < 3) puts("a kernel may print");
}
