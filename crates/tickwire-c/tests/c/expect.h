// The assertions of the test programs, and a count of the calling thread's allocations.

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tickwire.h>
#include <time.h>

static void expect(bool holds, const char *what, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: expected %s (last error: %s)\n", line, what, tw_last_error());
        _Exit(EXIT_FAILURE);
    }
}

#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == TW_OK)
#define FAILS(call, status, words) EXPECT((call) == (status) && strstr(tw_last_error(), words))

// Repeats a step until a condition holds, for up to a minute.
#define UNTIL(condition, step)                                                                     \
    for (const time_t since = time(NULL); !(condition); sched_yield()) {                           \
        expect(time(NULL) - since < 60, #condition, __LINE__);                                     \
        step;                                                                                      \
    }

#ifdef __cplusplus
extern "C"
#endif
    int
    __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));

static __thread volatile size_t allocations;

static void on_malloc(const volatile void *block, size_t size) {
    (void)block;
    (void)size;
    allocations = allocations + 1;
}

static void on_free(const volatile void *block) { (void)block; }

// Starts counting, and shows that the count sees the library's own allocations.
static void count_allocations(void) {
    EXPECT(__sanitizer_install_malloc_and_free_hooks(on_malloc, on_free) != 0);
    tw_recorder *recorder = NULL;
    OK(tw_recorder_new(&recorder));
    EXPECT(allocations > 0);
    tw_recorder_free(recorder);
}
