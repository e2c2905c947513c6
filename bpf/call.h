// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Arguments and results, by each architecture's calling convention.
#pragma once

#include "windows.h"

#ifdef TARGET_X86_64
struct pt_regs {
    u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags;
    u64 sp;
};
#define REGISTER_ARGUMENTS 6
#define FIRST_STACK_ARGUMENT(registers) ((registers)->sp + 8)
#define RESULT(registers) ((u32)(registers)->ax)
#define INSTRUCTION(registers) ((registers)->ip)
#define RETURN_ADDRESS(registers) READ_USER(u64, (registers)->sp)
#else
struct pt_regs {
    u64 x[31], sp, pc;
};
#define REGISTER_ARGUMENTS 8
#define FIRST_STACK_ARGUMENT(registers) ((registers)->sp)
#define RESULT(registers) ((u32)(registers)->x[0])
#define INSTRUCTION(registers) ((registers)->pc)
#define RETURN_ADDRESS(registers) ((registers)->x[30])
#endif

INLINE const volatile u64 *argument_register(const volatile struct pt_regs *registers, u32 position)
{
#ifdef TARGET_X86_64
    switch (position) {
    case 1:
        return &registers->di;
    case 2:
        return &registers->si;
    case 3:
        return &registers->dx;
    case 4:
        return &registers->cx;
    case 5:
        return &registers->r8;
    default:
        return &registers->r9;
    }
#else
    return &registers->x[position - 1];
#endif
}

// The position, from 1, must be a constant.
#define TYPED_ARGUMENT(type, registers, position)                                                  \
    (position > REGISTER_ARGUMENTS                                                                 \
         ? (type)READ_USER(u64, FIRST_STACK_ARGUMENT(registers) +                                  \
                                    8 * (position - REGISTER_ARGUMENTS - 1))                       \
         : *(const volatile type *)argument_register(registers, position))

INLINE u64 argument(const volatile struct pt_regs *registers, u32 position)
{
    return TYPED_ARGUMENT(u64, registers, position);
}

INLINE u64 argument32(const volatile struct pt_regs *registers, u32 position)
{
    return TYPED_ARGUMENT(u32, registers, position);
}

// With one read of the stack.
INLINE void read_arguments_7_to_9(const volatile struct pt_regs *registers, u64 arguments[3])
{
#ifdef TARGET_X86_64
    bpf_probe_read_user(arguments, 3 * sizeof(u64), FIRST_STACK_ARGUMENT(registers));
#else
    arguments[0] = argument(registers, 7);
    arguments[2] = argument(registers, 9);
#endif
}

// Set before loading, so the verifier removes the branch that does not apply.
const volatile u8 has_attach_cookies SECTION(".rodata.cookies") = true;
// Without them, a stub leaves the cookie here and jumps to the program. Such kernels run the two
// without preemption.
MAP(stub_cookie, MAP_PERCPU_ARRAY, u32, u64, 1);

INLINE u64 cookie_of(struct pt_regs *registers)
{
    if (has_attach_cookies)
        return bpf_get_attach_cookie(registers);
    u32 first = 0;
    u64 *cookie = bpf_map_lookup_elem(&stub_cookie, &first);
    return cookie ? *cookie : 0;
}

INLINE struct site site_of(struct pt_regs *registers)
{
    union {
        u64 cookie;
        struct site site;
    } as = {.cookie = cookie_of(registers)};
    return as.site;
}

// Leaves every argument up to the site's stream, always the last one needed, in the thread's
// record, where the verifier allows a computed index.
INLINE void load_arguments(struct thread *thread, struct pt_regs *registers, struct site site)
{
#pragma unroll
    for (u32 position = 1; position <= REGISTER_ARGUMENTS; position++)
        thread->arguments[position] = argument(registers, position);
    if (site.stream > REGISTER_ARGUMENTS)
        bpf_probe_read_user(&thread->arguments[REGISTER_ARGUMENTS + 1],
                            8 * ((site.stream - REGISTER_ARGUMENTS) & 7),
                            FIRST_STACK_ARGUMENT(registers));
}

INLINE u64 loaded_argument(const struct thread *thread, u8 position)
{
    return thread->arguments[position & 15];
}

INLINE struct site count_call(struct pt_regs *registers)
{
    struct site site = site_of(registers);
    count_probed_call(site.function, 0);
    return site;
}

INLINE void read_call(struct thread *thread, struct call *call, struct pt_regs *registers)
{
    struct site site = site_of(registers);
    load_arguments(thread, registers, site);
    call->site = site;
    call->subject = loaded_argument(thread, site.subject);
    call->object = loaded_argument(thread, site.object);
    call->size = loaded_argument(thread, site.size);
    call->stream = loaded_argument(thread, site.stream);
    call->extra = 0;
}

INLINE void begin_call(struct thread *thread, struct call *call, struct pt_regs *registers)
{
    read_call(thread, call, registers);
    count_probed_call(call->site.function, 0);
}

// Whether this return belongs to the call, whose entry may have come before the probes did.
// Counts its error if so.
INLINE bool end_call(struct thread *thread, struct call *call, struct pt_regs *registers)
{
    u16 function = call->site.function;
    if (function != site_of(registers).function)
        return false;
    call->site.function = 0;
    if (RESULT(registers))
        count_driver_error(thread, function, RESULT(registers));
    return true;
}
