/* The two loops over rows of bit masks, each in plain C and with AVX2. The choice is made at run time, so one wheel
 * suits every processor of its architecture. AVX-512 is left out: it lowers the clock by more than it gains here.
 *
 * Rows are 64-byte aligned, and their width is a multiple of 8 words.
 */

#ifndef MONOCF_VECTORS_H
#define MONOCF_VECTORS_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    /* result = a & b & c. It may be one of them. */
    void (*intersect)(uint64_t *result, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t width);
    /* AND five rows, and replace `best` by the lowest set bit of each field. `starts` marks each field's first bit, and
     * no field may be empty. Each bit of `news` says whether a group of 16 bits of `best` holds one that is new. */
    void (*find_best)(uint64_t *best, uint32_t *news, const uint64_t *const *rows, const uint64_t *starts, size_t width);
} Vectors;

static inline void intersect_plain(uint64_t *result, const uint64_t *a, const uint64_t *b, const uint64_t *c,
                                   size_t width) {
    for (size_t at = 0; at < width; at++) result[at] = a[at] & b[at] & c[at];
}

static inline void find_best_plain(uint64_t *best, uint32_t *news, const uint64_t *const *rows, const uint64_t *starts,
                                   size_t width) {
    const uint64_t low_bits = 0x7fff7fff7fff7fffULL;
    for (size_t block = 0; block < width; block += 8) {
        uint32_t flags = 0;
        for (size_t at = block; at < block + 8; at++) {
            uint64_t leaves = rows[0][at] & rows[1][at] & rows[2][at] & rows[3][at] & rows[4][at];
            /* Taking 1 from a field flips its bits up to the lowest that is set, and no further. */
            uint64_t lowest = leaves & ~(leaves - starts[at]), gained = lowest & ~best[at];
            /* The top bit of each group that is not 0, and a product that brings those four bits together. */
            uint64_t tops = (((gained & low_bits) + low_bits) | gained) & ~low_bits;
            flags |= (uint32_t)(tops * 0x0000200040008001ULL >> 60) << 4 * (at - block);
            best[at] = lowest;
        }
        news[block / 8] = flags;
    }
}

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2"))) static inline

AVX2 void intersect_avx2(uint64_t *result, const uint64_t *a, const uint64_t *b, const uint64_t *c, size_t width) {
    for (size_t at = 0; at < width / 4; at++)
        ((__m256i *)result)[at] = ((const __m256i *)a)[at] & ((const __m256i *)b)[at] & ((const __m256i *)c)[at];
}

AVX2 void find_best_avx2(uint64_t *best, uint32_t *news, const uint64_t *const *rows, const uint64_t *starts,
                         size_t width) {
    const __m256i *a = (const __m256i *)rows[0], *b = (const __m256i *)rows[1], *c = (const __m256i *)rows[2];
    const __m256i *d = (const __m256i *)rows[3], *e = (const __m256i *)rows[4];
    for (size_t block = 0; block < width / 8; block++) {
        __m256i same[2];
        for (size_t half = 0; half < 2; half++) {
            size_t at = 2 * block + half;
            __m256i leaves = a[at] & b[at] & c[at] & d[at] & e[at];
            __m256i lowest = leaves & ~_mm256_sub_epi64(leaves, ((const __m256i *)starts)[at]);
            same[half] = _mm256_cmpeq_epi16(lowest & ~((__m256i *)best)[at], _mm256_setzero_si256());
            ((__m256i *)best)[at] = lowest;
        }
        /* Packing interleaves the halves of its operands, and the permutation puts them back in order. */
        news[block] = ~(uint32_t)_mm256_movemask_epi8(_mm256_permute4x64_epi64(_mm256_packs_epi16(same[0], same[1]), 0xd8));
    }
}
#endif

static inline Vectors choose_vectors(int may_be_wide) {
    Vectors vectors = {intersect_plain, find_best_plain};
#if defined(__x86_64__) && defined(__GNUC__)
    if (may_be_wide && __builtin_cpu_supports("avx2")) vectors = (Vectors){intersect_avx2, find_best_avx2};
#endif
    (void)may_be_wide;
    return vectors;
}

#endif
