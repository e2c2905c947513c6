// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The part of the kernel's BPF interface that the probes use. Declaring it here lets the object
// build for both architectures with no kernel or libbpf headers.
#pragma once

#include "integers.h"

#define NULL ((void *)0)
#define SECTION(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
// The verifier checks a global function once, however often it is called. On older kernels and
// those without BTF it can take only scalars, and it must return a scalar.
#define GLOBAL __attribute__((noinline))
#define NO_UNROLL _Pragma("clang loop unroll(disable)")
// Keeps the compiler from moving a bounds check away from the register it protects.
#define PIN(variable) asm volatile("" : "+r"(variable))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
// The compiler turns adding a known zero into a fetching OR, which kernels before 5.12 reject.
#define ATOMIC_ADD(place, amount)                                                                  \
    ({                                                                                             \
        __typeof__(place) amount_ = amount;                                                        \
        if (!__builtin_constant_p(amount_) || amount_) {                                           \
            PIN(amount_);                                                                          \
            __sync_fetch_and_add(&(place), amount_);                                               \
        }                                                                                          \
    })

enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_PERCPU_ARRAY = 6, MAP_LRU_HASH = 9, MAP_RINGBUF = 27 };
enum { MAP_MAPPABLE = 1 << 10 };
enum { UPDATE_ANY = 0, UPDATE_IF_ABSENT = 1 };
enum { RING_NO_WAKEUP = 1, RING_FORCE_WAKEUP = 2 };
enum { RING_UNREAD_BYTES = 0 };

#define MAP(name, kind, key_type, value_type, entries)                                             \
    struct {                                                                                       \
        int (*type)[kind];                                                                         \
        int (*max_entries)[entries];                                                               \
        key_type *key;                                                                             \
        value_type *value;                                                                         \
    } name SECTION(".maps")

#define MAPPABLE_ARRAY(name, value_type, entries)                                                  \
    struct {                                                                                       \
        int (*type)[MAP_ARRAY];                                                                    \
        int (*max_entries)[entries];                                                               \
        int (*map_flags)[MAP_MAPPABLE];                                                            \
        u32 *key;                                                                                  \
        value_type *value;                                                                         \
    } name SECTION(".maps")

#define RING(name, bytes)                                                                          \
    struct {                                                                                       \
        int (*type)[MAP_RINGBUF];                                                                  \
        int (*max_entries)[bytes];                                                                 \
    } name SECTION(".maps")

#define HELPER(number, result, name, ...) static result (*const name)(__VA_ARGS__) = (void *)number

HELPER(1, void *, bpf_map_lookup_elem, void *map, const void *key);
HELPER(2, long, bpf_map_update_elem, void *map, const void *key, const void *value, u64 flags);
HELPER(3, long, bpf_map_delete_elem, void *map, const void *key);
HELPER(5, u64, bpf_ktime_get_ns, void);
HELPER(7, u32, bpf_get_prandom_u32, void);
HELPER(14, u64, bpf_get_current_pid_tgid, void);
HELPER(15, u64, bpf_get_current_uid_gid, void);
HELPER(16, long, bpf_get_current_comm, void *to, u32 size);
HELPER(35, void *, bpf_get_current_task, void);
HELPER(112, long, bpf_probe_read_user, void *to, u32 size, u64 from);
HELPER(113, long, bpf_probe_read_kernel, void *to, u32 size, const void *from);
HELPER(114, long, bpf_probe_read_user_str, void *to, u32 size, u64 from);
HELPER(115, long, bpf_probe_read_kernel_str, void *to, u32 size, const void *from);
HELPER(127, long, bpf_seq_write, void *output, const void *data, u32 size);
HELPER(131, void *, bpf_ringbuf_reserve, void *ring, u64 size, u64 flags);
HELPER(132, void, bpf_ringbuf_submit, void *record, u64 flags);
HELPER(133, void, bpf_ringbuf_discard, void *record, u64 flags);
HELPER(134, u64, bpf_ringbuf_query, void *ring, u64 what);
HELPER(158, void *, bpf_get_current_task_btf, void);
HELPER(174, u64, bpf_get_attach_cookie, void *context);
HELPER(175, void *, bpf_task_pt_regs, void *task);
HELPER(180, long, bpf_find_vma, void *task, u64 address, void *callback, void *data, u64 flags);

#ifdef HAS_KERNEL_HEADERS
#define FIELD_OFFSET(type, field) __builtin_offsetof(type, field)
#define FIELD_EXISTS(field) true
#define TYPE_SIZE(type) sizeof(type)
#else
// Structs with this attribute name only the fields we read; the loader finds their real offsets
// in the running kernel's BTF. A `___suffix` marks another version of the same struct.
#define RELOCATED __attribute__((preserve_access_index))
#define FIELD_OFFSET(type, field) __builtin_preserve_field_info(((type *)0)->field, 0)
#define FIELD_EXISTS(field) __builtin_preserve_field_info(field, 2)
#define TYPE_SIZE(type) __builtin_preserve_type_info(*(type *)0, 1)
#endif

#define READ_KERNEL(field)                                                                         \
    ({                                                                                             \
        __typeof__(field) value_;                                                                  \
        bpf_probe_read_kernel((void *)&value_, sizeof(value_), &(field));                          \
        value_;                                                                                    \
    })

// A failed read gives zero.
#define READ_USER(type, address)                                                                   \
    ({                                                                                             \
        type value_;                                                                               \
        bpf_probe_read_user(&value_, sizeof(value_), address);                                     \
        value_;                                                                                    \
    })
