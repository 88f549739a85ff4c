/* The fastest plain read of memory that we could write: the roof that figures are compared with. */
#include <stddef.h>
#include <stdint.h>

typedef uint64_t words __attribute__((vector_size(32), aligned(1)));

enum { STREAMS = 4, BLOCK = 1 << 15 };

/* Blocks of 1 MiB, each read as one stream or as several, which some CPUs prefer. */
uint64_t read_all(const words *data, size_t bytes, int interleave) {
    const size_t spread = interleave ? BLOCK / STREAMS : 1, step = interleave ? 1 : STREAMS;
    uint64_t total = 0;
#pragma omp parallel for reduction(+ : total) schedule(dynamic)
    for (size_t block = 0; block < bytes / sizeof(words) / BLOCK; block++) {
        const words *next = data + block * BLOCK;
        words sum = {0};
        for (size_t i = 0; i < BLOCK / STREAMS; i++, next += step)
            sum += (next[0] + next[spread]) + (next[2 * spread] + next[3 * spread]);
        total += sum[0] + sum[1] + sum[2] + sum[3];
    }
    return total;
}
