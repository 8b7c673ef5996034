/* The operators of a dispatch rule. They follow Python, except that whole numbers wrap at 64 bits and
 * that dividing by zero gives zero. Compile with -fwrapv -fno-fast-math -ffp-contract=off -frounding-math. */
#pragma once

#include <math.h>
#include <stdint.h>

#define HELPER static inline __attribute__((always_inline, unused))

HELPER int64_t floor_divide(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return a * b;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

HELPER int64_t modulo(int64_t a, int64_t b) { return b ? a - b * floor_divide(a, b) : 0; }
HELPER int64_t cdiv(int64_t a, int64_t b) { return -floor_divide(-a, b); }

HELPER int64_t power(int64_t base, int64_t exponent) {
    int64_t result = exponent >= 0;
    for (; exponent > 0; exponent >>= 1, base *= base)
        if (exponent & 1) result *= base;
    return result;
}

HELPER int64_t shift_left(int64_t a, int64_t b) { return (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0; }
HELPER int64_t shift_right(int64_t a, int64_t b) { return a >> ((uint64_t)b < 64 ? b : 63); }
HELPER int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
HELPER int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }
HELPER int64_t magnitude(int64_t a) { return a < 0 ? -a : a; }
HELPER int64_t both(int64_t a, int64_t b) { return a ? b : a; }
HELPER int64_t either(int64_t a, int64_t b) { return a ? a : b; }

HELPER double divide_real(double a, double b) { return b == 0 ? 0 : a / b; }
HELPER double floor_divide_real(double a, double b) { return b == 0 ? 0 : floor(a / b); }
HELPER double cdiv_real(double a, double b) { return -floor_divide_real(-a, b); }
HELPER double modulo_real(double a, double b) { return b == 0 ? 0 : a - b * floor(a / b); }

HELPER double power_real(double base, double exponent) {
    volatile double opaque = exponent; /* or the compiler may put in products that round differently */
    return pow(base, opaque);
}

HELPER double least_real(double a, double b) { return a != a ? a : a < b ? a : b; }
HELPER double greatest_real(double a, double b) { return a != a ? a : a > b ? a : b; }
HELPER double magnitude_real(double a) { return fabs(a); }
HELPER double both_real(double a, double b) { return a != 0 ? b : a; }
HELPER double either_real(double a, double b) { return a != 0 ? a : b; }

/* These are for operands that are known to need no checks: a >= 0 and b > 0, or neither a NaN. */
HELPER int64_t quotient(uint64_t a, uint64_t b) {
    /* Many processors divide 32-bit numbers several times faster. */
    if (!__builtin_constant_p(b) && !((a | b) >> 32)) return (uint32_t)a / (uint32_t)b;
    return (int64_t)(a / b);
}

HELPER int64_t quotient_up(uint64_t a, uint64_t b) { return quotient(a + b - 1, b); }
HELPER int64_t residue(int64_t a, int64_t b) { return a - b * quotient(a, b); }
HELPER double smaller_real(double a, double b) { return a < b ? a : b; }
HELPER double larger_real(double a, double b) { return a > b ? a : b; }
