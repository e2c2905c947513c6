// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The floor: a program that does nothing. Beside it, the least that can time and size a launch.

#include "call.h"

u64 sink;

SECTION("uprobe") int empty(void)
{
    return 0;
}

// In a uprobe session, this skips the return probe.
SECTION("uprobe") int skips_return(void)
{
    return 1;
}

// A block's last dimension is on the stack on x86-64.
SECTION("uprobe") int least_enter(struct pt_regs *registers)
{
    sink = argument(registers, 7) + bpf_ktime_get_ns();
    return 0;
}

SECTION("uprobe") int least_return(void)
{
    sink = bpf_ktime_get_ns();
    return 0;
}

char program_license[] SECTION("license") = "Dual BSD/GPL";
