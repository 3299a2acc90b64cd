/* The few things that differ between compilers, systems and processors. */

#ifndef MONOCF_NATIVE_H
#define MONOCF_NATIVE_H

#include <stdint.h>
#include <time.h>

#ifdef __SANITIZE_ADDRESS__
#define CHECKED_BUILD 1
#else
#define CHECKED_BUILD 0
#endif

static inline double seconds_now(void) {
    struct timespec now;
#ifdef _WIN32
    timespec_get(&now, TIME_UTC);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The position of the lowest set bit of a word that is not 0. */
#ifdef _MSC_VER
#include <intrin.h>
static inline size_t lowest_bit(uint64_t word) {
    unsigned long at;
    _BitScanForward64(&at, word);
    return at;
}
#else
static inline size_t lowest_bit(uint64_t word) { return (unsigned)__builtin_ctzll(word); }
#endif

/* AND five rows of words, whose length is a multiple of 8. The result may be one of the rows. */
typedef void (*Intersect)(uint64_t *result, const uint64_t *const *rows, size_t width);

#define DEFINE_INTERSECT(name, attributes)                                                        \
    attributes static inline void name(uint64_t *result, const uint64_t *const *rows, size_t width) { \
        const uint64_t *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3], *e = rows[4];      \
        for (size_t at = 0; at < width; at += 8) {                                                \
            uint64_t block[8];                                                                    \
            for (size_t i = 0; i < 8; i++)                                                        \
                block[i] = a[at + i] & b[at + i] & c[at + i] & d[at + i] & e[at + i];             \
            for (size_t i = 0; i < 8; i++) result[at + i] = block[i];                             \
        }                                                                                         \
    }

DEFINE_INTERSECT(intersect_baseline, )

/* The same loop is compiled for wider vectors too, so that one wheel suits every processor of its architecture. */
#if defined(__x86_64__) && defined(__GNUC__)
DEFINE_INTERSECT(intersect_avx2, __attribute__((target("avx2"))))
DEFINE_INTERSECT(intersect_avx512, __attribute__((target("avx512f"))))

static inline Intersect widest_intersect(void) {
    if (__builtin_cpu_supports("avx512f")) return intersect_avx512;
    return __builtin_cpu_supports("avx2") ? intersect_avx2 : intersect_baseline;
}
#else
static inline Intersect widest_intersect(void) { return intersect_baseline; }
#endif

#endif
