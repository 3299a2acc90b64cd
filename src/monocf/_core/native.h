/* The few things that differ between compilers and systems. */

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

/* Ask for memory that will soon be read. */
static inline void prefetch(const void *start, size_t size) {
#ifdef __GNUC__
    for (size_t at = 0; at < size; at += 64) __builtin_prefetch((const char *)start + at);
#else
    (void)start, (void)size;
#endif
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

#endif
