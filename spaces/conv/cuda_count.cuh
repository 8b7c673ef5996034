// Turns a number into digits.
#pragma once

// A division in the kernel would delay its first load, so the host gives 2^62 / count + 1.
struct Count {
    int count;
    unsigned long long inverse;
    __device__ int take_digit(int &number) const {
        const int rest = int(__umul64hi(4ull * number, inverse)), digit = number - rest * count;
        return number = rest, digit;
    }
};
