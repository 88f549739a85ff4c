/* Plain loops for groups, windows, top-k and variances: what the cores can do without our promises. */
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The file is compiled once for each type of value. */
typedef VALUE value;
typedef double doubles __attribute__((vector_size(16)));
typedef int64_t masks __attribute__((vector_size(16)));

enum { AHEAD = 24, CACHED_GROUPS = 1 << 13, STRIP = 256, SIEVE = 64, BLOCK = 1 << 12 };

static int64_t share(int64_t count, int thread) { return count * thread / omp_get_num_threads(); }

#define MY_SHARE(index, count) \
    int64_t index = share(count, omp_get_thread_num()), end = share(count, omp_get_thread_num() + 1); \
    index < end; index++

/* The value and a count of 1, or two zeros for a NaN. */
static inline doubles counted(double v) {
    doubles twice = {v, v};
    return (doubles)((masks)(doubles){v, 1} & (twice == twice));
}

typedef struct { doubles sum_and_size; double extra[2]; } Wide;
typedef struct { doubles sum_and_size; } Narrow;

#define FOR_EACH_LABELLED_ROW(Entry) \
    Entry *table = memset((Entry *)tables + omp_get_thread_num() * (groups + 16), 0, groups * sizeof(Entry)); \
    for (MY_SHARE(row, rows)) { \
        if (groups > CACHED_GROUPS && row + AHEAD < end) __builtin_prefetch(table + labels[row + AHEAD], 1); \
        if ((uint64_t)labels[row] >= (uint64_t)groups) continue; \
        Entry *entry = table + labels[row]; \
        doubles step = counted(x[row]);

/* float32 is summed in float64. float64 keeps the error of each addition. */
void group_mean(const value *x, const int64_t *labels, int64_t rows, int64_t groups, void *tables, value *out) {
#pragma omp parallel
    {
#if WIDTH == 4
        FOR_EACH_LABELLED_ROW(Narrow)
            entry->sum_and_size += step;
        }
#else
        FOR_EACH_LABELLED_ROW(Wide)
            double before = entry->sum_and_size[0], after = before + step[0], taken = after - before;
            entry->extra[0] += (before - (after - taken)) + (step[0] - taken);
            entry->sum_and_size += step;
        }
#endif
#pragma omp barrier
        for (MY_SHARE(group, groups)) {
            doubles total = {0, 0};
            for (int thread = 0; thread < omp_get_num_threads(); thread++) {
                __typeof__(table) entry = (__typeof__(table))tables + thread * (groups + 16) + group;
                total += entry->sum_and_size;
#if WIDTH == 8
                total[0] += entry->extra[0];
#endif
            }
            out[group] = total[0] / total[1];
        }
    }
}

/* The sums are about each group's first value. */
void group_var(const value *x, const int64_t *labels, int64_t rows, int64_t groups, void *tables, value *out) {
    enum { SQUARES, PIVOT };
#pragma omp parallel
    {
        FOR_EACH_LABELLED_ROW(Wide)
            doubles size = {entry->sum_and_size[1]}, old = {entry->extra[PIVOT]};
            masks is_first = size == 0;
            double pivot = ((doubles)(((masks)step & is_first) | (masks)old))[0];
            double distance = (step[0] - pivot) * step[1];
            entry->sum_and_size += (doubles){distance, step[1]};
            entry->extra[SQUARES] += distance * distance;
            entry->extra[PIVOT] = pivot;
        }
#pragma omp barrier
        for (MY_SHARE(group, groups)) {
            double size = 0, mean = 0, squares = 0;
            for (int thread = 0; thread < omp_get_num_threads(); thread++) {
                Wide entry = ((Wide *)tables)[thread * (groups + 16) + group];
                double sum = entry.sum_and_size[0], count = entry.sum_and_size[1];
                if (!count) continue;
                double gap = entry.extra[PIVOT] + sum / count - mean, part = count / (size + count);
                squares += entry.extra[SQUARES] - sum * sum / count + gap * gap * size * part;
                mean += gap * part, size += count;
            }
            out[group] = squares / size;
        }
    }
}

/* Down the columns. A window is a suffix of the last block of rows and a prefix of this one. */
void window_mean(const value *x, int64_t rows, int64_t columns, int64_t window, value *out) {
    typedef struct { double sum[STRIP]; value size[STRIP]; } Totals;
#pragma omp parallel
    {
        Totals *suffixes = malloc((window + 1) * sizeof *suffixes), prefix;
        for (MY_SHARE(strip, (columns + STRIP - 1) / STRIP)) {
            const int64_t left = strip * STRIP, width = columns - left < STRIP ? columns - left : STRIP;
            memset(suffixes, 0, (window + 1) * sizeof *suffixes);
            for (int64_t row = 0; row < rows; row++) {
                const value *in = x + row * columns + left;
                value *to = out + row * columns + left;
                const Totals *before = suffixes + row % window + 1;
                if (row % window == 0) memset(&prefix, 0, sizeof prefix);
                for (int c = 0; c < STRIP; c += 64 / WIDTH)
                    __builtin_prefetch(in + 2 * columns + c), __builtin_prefetch(to + 2 * columns + c, 1);
#pragma omp simd
                for (int c = 0; c < width; c++) {
                    prefix.sum[c] += in[c] == in[c] ? in[c] : 0, prefix.size[c] += in[c] == in[c];
                    to[c] = (value)(prefix.sum[c] + before->sum[c]) / (prefix.size[c] + before->size[c]);
                }
                if ((row + 1) % window || row + 1 == rows) continue;
                for (Totals *own = suffixes + window - 1; own > suffixes; own--, in -= columns)
#pragma omp simd
                    for (int c = 0; c < width; c++) {
                        own->sum[c] = own[1].sum[c] + (in[c] == in[c] ? in[c] : 0);
                        own->size[c] = own[1].size[c] + (in[c] == in[c]);
                    }
            }
        }
        free(suffixes);
    }
}

/* A stretch with no value past the k-th so far is dismissed at once. Rising input would be slow. */
void top_k(const value *x, int64_t rows, int64_t length, int64_t k, value *out) {
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++) {
        const value *in = x + row * length;
        value *best = out + row * k;
        for (int place = 0; place < k; place++) best[place] = -__builtin_inf();
        for (int64_t first = 0; first < length; first += SIEVE) {
            int count = length - first < SIEVE ? length - first : SIEVE, passes = count < SIEVE;
            const value bar = best[k - 1];
            if (!passes)
                for (int i = 0; i < SIEVE; i++) passes |= -(in[first + i] > bar);
            for (int i = 0; passes && i < count; i++) {
                int place = k - 1;
                if (!(in[first + i] > best[place])) continue;
                for (; place && best[place - 1] < in[first + i]; place--) best[place] = best[place - 1];
                best[place] = in[first + i];
            }
        }
    }
}

/* Sums about the first row, with four rows in flight. There must be a multiple of four. */
void column_var(const value *x, int64_t rows, int64_t columns, value *out) {
    double *totals = calloc(2 * columns, sizeof *totals);
    const int64_t gap = rows / 4 * columns;
#pragma omp parallel
    {
        double *sums = calloc(2 * columns, sizeof *sums), *squares = sums + columns;
        for (MY_SHARE(row, rows / 4))
#pragma omp simd
            for (int64_t c = 0; c < columns; c++) {
                double sum = 0, square = 0;
                for (int stream = 0; stream < 4; stream++) {
                    double distance = (double)x[row * columns + stream * gap + c] - x[c];
                    sum += distance, square += distance * distance;
                }
                sums[c] += sum, squares[c] += square;
            }
#pragma omp critical
        for (int64_t c = 0; c < 2 * columns; c++) totals[c] += sums[c];
        free(sums);
    }
    for (int64_t c = 0; c < columns; c++) out[c] = (totals[columns + c] - totals[c] * totals[c] / rows) / rows;
    free(totals);
}

/* Exact sums of 16-bit integers and of their squares. */
void word_var(const uint16_t *x, int64_t rows, int64_t length, double *out) {
#pragma omp parallel for
    for (int64_t row = 0; row < rows; row++) {
        __int128 sum = 0, squares = 0;
        for (int64_t first = 0; first < length; first += BLOCK) {
            const uint16_t *in = x + row * length + first;
            uint32_t part = 0, wrapped = 0, upper = 0;
            for (int i = 0; i < (length - first < BLOCK ? length - first : BLOCK); i++) {
                uint32_t square = (uint32_t)in[i] * in[i];
                part += in[i], wrapped += square, upper += square >> 16;
            }
            sum += part, squares += ((uint64_t)upper << 16) + (uint32_t)(wrapped - (upper << 16));
        }
        out[row] = (double)(squares * length - sum * sum) / length / length;
    }
}
