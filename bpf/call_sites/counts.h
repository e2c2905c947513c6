// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Totals by call site. They do not depend on which waits get spans.
#pragma once

#include "state.h"

// An eighth of the map. Beyond that, a process's new sites count as unknown.
#define SITE_KEYS 2048

MAP(site_counts, MAP_HASH, struct site_key, struct count, 16384);

// `place` is the measure, above the device.
GLOBAL int count_at_site(u64 process, u64 site, u32 place, u64 events, u64 amount)
{
    struct site_key key = {process, site, .measure = place >> 8, .device = place};
    struct count *count = bpf_map_lookup_elem(&site_counts, &key);
    if (!count) {
        struct process *owner = known_process();
        if (owner && owner->site_keys++ >= SITE_KEYS)
            key.site = 0;
        struct count zero = {};
        count = find_or_add(&site_counts, &key, &zero);
    }
    if (!count) {
        count_loss(LOSS_SITES);
        return 0;
    }
    ATOMIC_ADD(count->events, events);
    ATOMIC_ADD(count->sum, amount);
    return 0;
}

#define COUNT_AT_SITE(process, site, measure, device, amount)                                      \
    count_at_site(process, site, (measure) << 8 | (u8)(device), 1, amount)
