// A throwaway process on which the agent times its launch probes. Each line of input is a
// function's number and whether caches are to be cold. The answer has a figure for each round: the
// nanoseconds by which a call of it took longer than one with no probe.

#include <stdio.h>
#include <time.h>

// The kernel emulates a jump, and single-steps a comparison.
#ifdef __x86_64__
#define JUMP ".byte 0xeb, 0"
#define JUMP_AHEAD "jmp 1f"
#define COMPARE "cmp $0, %edi"
#define RETURN_ZERO "xor %eax, %eax; ret"
#else
#define JUMP "b .+4"
#define JUMP_AHEAD "b 1f"
#define COMPARE "cmp w0, #0"
#define RETURN_ZERO "mov w0, #0; ret"
#endif

#define FUNCTION(name, instructions)                                                               \
    __asm__(".text; .p2align 6; .globl " #name "; .type " #name ", %function\n" #name              \
            ": " instructions "; " RETURN_ZERO);                                                   \
    launch name

typedef int launch(long kernel, int, int, int, int, int, int);

FUNCTION(unprobed, JUMP);
FUNCTION(emulated_entry, JUMP);
FUNCTION(emulated_both, JUMP);
FUNCTION(stepped_entry, COMPARE);
FUNCTION(stepped_both, COMPARE);
FUNCTION(crowded_both, JUMP);
FUNCTION(much_code, ".rept 4000\n" JUMP_AHEAD "\n.skip 188\n1:\n.endr\n");

enum { ROUNDS = 41, WARM_CALLS = 50, COLD_CALLS = 12, KERNELS = 16, PAGES = 2000, STRIDE = 4160 };

// As a framework does between two launches. A trap then costs several times as much.
static void chill(void)
{
    static volatile char pages[PAGES * STRIDE];
    much_code(0, 0, 0, 0, 0, 0, 0);
    for (int page = 0; page < PAGES; page++)
        pages[page * STRIDE]++;
}

// A framework calls from deep in its stack, and after a trap each of its returns is mispredicted.
#define CALLER(name, callee)                                                                       \
    __attribute__((noinline)) static void name(launch *function, long kernel)                      \
    {                                                                                              \
        callee(function, kernel);                                                                  \
        __asm__ volatile(""); /* No tail call. */                                                  \
    }
#define CALLERS_2(name, callee) CALLER(name##a, callee) CALLER(name, name##a)
#define CALLERS_4(name, callee) CALLERS_2(name##b, callee) CALLERS_2(name, name##b)
#define CALLERS_8(name, callee) CALLERS_4(name##c, callee) CALLERS_4(name, name##c)
#define CALLERS_16(name, callee) CALLERS_8(name##d, callee) CALLERS_8(name, name##d)

static void call_directly(launch *function, long kernel)
{
    function(kernel, 1, 1, 1, 1, 1, 1);
}

CALLERS_16(call_from_halfway, call_directly)
CALLERS_16(call_from_deep, call_from_halfway)

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static double call_ns(launch *function, int is_cold)
{
    int calls = is_cold ? COLD_CALLS : WARM_CALLS;
    double start = now_ns();
    for (int call = 0; call < calls; call++) {
        if (is_cold)
            chill();
        (is_cold ? call_from_deep : call_directly)(function, 0x1000 * (1 + call % KERNELS));
    }
    return (now_ns() - start) / calls;
}

int main(void)
{
    launch *functions[] = {emulated_entry, emulated_both, stepped_entry, stepped_both,
                           crowded_both};
    for (int number, is_cold; scanf("%d %d", &number, &is_cold) == 2; fflush(stdout)) {
        for (int round = 0; round < ROUNDS; round++)
            printf("%.0f ", call_ns(functions[number], is_cold) - call_ns(unprobed, is_cold));
        printf("\n");
    }
    return 0;
}
