#include <stdint.h>

void replication_pad1d(const float* input, float* output, int64_t rows, int64_t width, int64_t before, int64_t length) {
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t o = 0; o < length; ++o) {
      const int64_t i = o - before;
      output[row * length + o] = input[row * width + (i < 0 ? 0 : i < width ? i : width - 1)];
    }
}
