// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The device of each context, stream and event. A thread can wait on any, whichever is current.
#pragma once

#include "call.h"

#define PER_THREAD_STREAM 2

MAP(context_devices, MAP_LRU_HASH, struct handle_key, u8, 4096);
MAP(handle_devices, MAP_LRU_HASH, struct handle_key, u8, 16384);

INLINE u8 device_of_context(const struct thread *thread, u64 context)
{
    struct handle_key key = {thread->status.process, context};
    u8 *device = bpf_map_lookup_elem(&context_devices, &key);
    return device ? *device : 0;
}

INLINE void remember_device(const struct thread *thread, u64 handle, u8 device)
{
    struct handle_key key = {thread->status.process, handle};
    u8 *known = bpf_map_lookup_elem(&handle_devices, &key);
    if (known)
        *known = device;
    else
        bpf_map_update_elem(&handle_devices, &key, &device, UPDATE_ANY);
}

// Of a stream or an event. The default streams are those of the current context.
INLINE u8 device_of_handle(const struct thread *thread, u64 handle)
{
    if (handle <= PER_THREAD_STREAM || (thread->status.device && !thread->process_has_several_gpus))
        return thread->status.device;
    struct handle_key key = {thread->status.process, handle};
    u8 *device = bpf_map_lookup_elem(&handle_devices, &key);
    return device ? *device : 0;
}

INLINE u8 device_awaited(const struct thread *thread, const struct call *call)
{
    if (call->site.action == ACTION_SYNCHRONIZE_CONTEXT && call->subject)
        return call->subject == thread->context ? thread->status.device
                                                : device_of_context(thread, call->subject);
    bool of_event = call->site.action == ACTION_SYNCHRONIZE || call->site.action == ACTION_QUERY;
    return device_of_handle(thread, of_event && call->site.subject ? call->subject : call->stream);
}
