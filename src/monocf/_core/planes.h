/* The loop that adds up a plane of a surface (`surfaces.pyx`), in plain C and with AVX2. As in `vectors.h`, the choice
 * is made at run time.
 */

#ifndef MONOCF_PLANES_H
#define MONOCF_PLANES_H

#include <stddef.h>
#include <stdint.h>

/* A cell's score is the total of the differences from the top of its column down to it, plus its entries in `by_row`,
 * `by_column` and `table`. Everything that runs along a row is padded to a multiple of 8. Costs ascend. */
typedef struct {
    int rows, columns;
    size_t stride; /* of the differences and the scores */
    const float *row_costs, *column_costs;
    float spare; /* a cell matters if its row and its column together cost no more */
    const int32_t *differences, *by_row, *by_column, *table;
    size_t table_stride;
} Plane;

/* Write the scores of the cells that matter, and give the highest. The others may hold anything, so sums wrap. */
typedef int32_t (*AddPlane)(const Plane *plane, int32_t *scores);

static inline int32_t add_plane_plain(const Plane *plane, int32_t *scores) {
    int32_t highest[8] = {INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN};
    for (int column = 0; column < plane->columns; column += 8) {
        const float *costs = plane->column_costs + column;
        uint32_t totals[8];
        for (int lane = 0; lane < 8; lane++) totals[lane] = (uint32_t)plane->by_column[column + lane];
        for (int row = 0; row < plane->rows && costs[0] + plane->row_costs[row] <= plane->spare; row++) {
            const int32_t *differences = plane->differences + row * plane->stride + column;
            const int32_t *table = plane->table + row * plane->table_stride + column;
            int32_t line[8];
            for (int lane = 0; lane < 8; lane++) {
                totals[lane] += (uint32_t)differences[lane];
                line[lane] = (int32_t)(totals[lane] + (uint32_t)table[lane] + (uint32_t)plane->by_row[row]);
                int matters = costs[lane] + plane->row_costs[row] <= plane->spare;
                highest[lane] = matters & (line[lane] > highest[lane]) ? line[lane] : highest[lane];
            }
            for (int lane = 0; lane < 8; lane++) scores[row * plane->stride + column + lane] = line[lane];
        }
    }
    for (int lane = 1; lane < 8; lane++) highest[0] = highest[lane] > highest[0] ? highest[lane] : highest[0];
    return highest[0];
}

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

__attribute__((target("avx2"))) static inline int32_t add_plane_avx2(const Plane *given, int32_t *scores) {
    const Plane plane = *given; /* a copy, which the stores cannot alias */
    const __m256i lowest = _mm256_set1_epi32(INT32_MIN);
    const __m256 spare = _mm256_set1_ps(plane.spare);
    __m256i highest = lowest;
    for (int column = 0; column < plane.columns; column += 8) {
        const __m256 costs = _mm256_loadu_ps(plane.column_costs + column);
        __m256i totals = _mm256_loadu_si256((const __m256i *)(plane.by_column + column));
        for (int row = 0; row < plane.rows; row++) {
            __m256 together = _mm256_add_ps(costs, _mm256_set1_ps(plane.row_costs[row]));
            __m256 matters = _mm256_cmp_ps(together, spare, _CMP_LE_OQ);
            if (_mm256_testz_ps(matters, matters)) break;
            size_t at = row * plane.stride + column;
            totals = _mm256_add_epi32(totals, _mm256_loadu_si256((const __m256i *)(plane.differences + at)));
            __m256i line = _mm256_loadu_si256((const __m256i *)(plane.table + row * plane.table_stride + column));
            line = _mm256_add_epi32(totals, _mm256_add_epi32(line, _mm256_set1_epi32(plane.by_row[row])));
            _mm256_storeu_si256((__m256i *)(scores + at), line);
            highest = _mm256_max_epi32(highest, _mm256_blendv_epi8(lowest, line, _mm256_castps_si256(matters)));
        }
    }
    __m128i half = _mm_max_epi32(_mm256_castsi256_si128(highest), _mm256_extracti128_si256(highest, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, 0x4e));
    return _mm_cvtsi128_si32(_mm_max_epi32(half, _mm_shuffle_epi32(half, 0xb1)));
}
#endif

static inline AddPlane choose_add_plane(int may_be_wide) {
#if defined(__x86_64__) && defined(__GNUC__)
    if (may_be_wide && __builtin_cpu_supports("avx2")) return add_plane_avx2;
#endif
    (void)may_be_wide;
    return add_plane_plain;
}

#endif
