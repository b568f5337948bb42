/* Stands between torch_npu and CANN, and times the two calls of each operator. tap.py adds the entry points.
 *
 * A query is passed on without its signature. Its arguments are integers, pointers and floats, which x86-64
 * and AArch64 both put into registers by kind and then into stack slots of eight bytes, in order. So these
 * parameters cover every register and 64 slots, and passing them all on leaves each argument where it was.
 */
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define EIGHT(M, t, p) M(t, p##0), M(t, p##1), M(t, p##2), M(t, p##3), M(t, p##4), M(t, p##5), M(t, p##6), M(t, p##7)
#define EVERY(M)                                                                                      \
    EIGHT(M, uint64_t, r), EIGHT(M, double, f), EIGHT(M, uint64_t, a), EIGHT(M, uint64_t, b),         \
    EIGHT(M, uint64_t, c), EIGHT(M, uint64_t, d), EIGHT(M, uint64_t, e), EIGHT(M, uint64_t, g),       \
    EIGHT(M, uint64_t, h), EIGHT(M, uint64_t, i)
#define DECLARED(type, name) type name
#define PASSED(type, name) name

enum { KEPT = 256, NOT_LOADED = 561000 };

struct {
    uint64_t query_ns, launch_ns, workspace_bytes, launches;
    uint64_t uncached; /* keeps torch_npu from skipping a query */
    bool (*can_use_cache)(const char*);
    uint32_t launched[KEPT];
} aclbench_tally;

struct entry {
    int (*query)(EVERY(DECLARED));
    int (*launch)(void*, uint64_t, void*, void*);
};
extern struct entry aclbench_entries[];

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec;
}

/* autograd launches from a thread of its own. */
#define ADD(field, amount) __atomic_fetch_add(&aclbench_tally.field, amount, __ATOMIC_RELAXED)

static __attribute__((noinline)) int query(EVERY(DECLARED), uint64_t number) {
    if (!aclbench_entries[number].query) return NOT_LOADED;
    uint64_t began = now();
    int status = aclbench_entries[number].query(EVERY(PASSED));
    ADD(query_ns, now() - began);
    return status;
}

static __attribute__((noinline)) int launch(void* workspace, uint64_t size, void* executor, void* stream,
                                            uint32_t number) {
    if (!aclbench_entries[number].launch) return NOT_LOADED;
    uint64_t began = now();
    int status = aclbench_entries[number].launch(workspace, size, executor, stream);
    ADD(launch_ns, now() - began);
    ADD(workspace_bytes, size);
    aclbench_tally.launched[ADD(launches, 1) % KEPT] = number;
    return status;
}

bool CanUsePTACache(const char* api) {
    return !aclbench_tally.uncached && aclbench_tally.can_use_cache && aclbench_tally.can_use_cache(api);
}

#define ENTRY(number, api)                                                                  \
    int api##GetWorkspaceSize(EVERY(DECLARED)) { return query(EVERY(PASSED), number); }     \
    int api(void* workspace, uint64_t size, void* executor, void* stream) {                 \
        return launch(workspace, size, executor, stream, number);                           \
    }
