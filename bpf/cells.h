// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Counters of one busy thread, in front of `counts` and `kernel_counts`. They need no hash look-up
// and no atomic instruction. The agent adds them to the entries of the same key.
#pragma once

#include "counting.h"

#define COUNT_CELL_BITS 12
#define KERNEL_CELL_BITS 13
#define CELLS_PER_PROCESS 2048
// Cells are freed only with their process, so threads that come and go get none.
#define COUNTS_BEFORE_A_CELL 200
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

// Keys are compared as words. Assembling a struct on the stack would cost as much as all the rest.
struct count_cell {
    struct claim claim;
    u64 process;
    u64 what; // The rest of a count_key.
    struct count count;
    u8 padding[24];
};

struct kernel_cell {
    struct claim claim;
    u64 process;
    u64 handle;
    u64 epoch_and_block; // The rest of a kernel_key.
    u64 grid_and_device;
    struct count count;
    u8 padding[8];
};

MAPPABLE_ARRAY(count_cells, struct count_cell, 1 << COUNT_CELL_BITS);
MAPPABLE_ARRAY(kernel_cells, struct kernel_cell, 1 << KERNEL_CELL_BITS);

INLINE void *cell_for(void *cells, u32 bits, const struct thread *thread, u64 mixed)
{
    u32 index = (mixed + thread->cell_seed) * GOLDEN_RATIO >> (64 - bits);
    return bpf_map_lookup_elem(cells, &index);
}

GLOBAL int deserves_cell(void)
{
    struct thread *thread = known_thread();
    if (!thread)
        return false;
    if (thread->counts_without_cells < COUNTS_BEFORE_A_CELL) {
        thread->counts_without_cells++;
        return false;
    }
    struct process *process = known_process();
    if (!process || process->cells >= CELLS_PER_PROCESS)
        return false;
    process->cells++;
    return true;
}

INLINE bool take_cell(struct claim *claim)
{
    return !claim->claimants && deserves_cell() && try_claim(claim);
}

GLOBAL int count_without_cell(u32 metric, u32 variant, u32 item, u64 amount)
{
    struct thread *thread = known_thread();
    if (thread)
        add_count(thread, thread->status.device, metric, variant, item, amount);
    return 0;
}

INLINE void count_in_cell(const struct thread *thread, u8 metric, u8 variant, u64 item, u64 amount)
{
    u64 what = item | (u64)metric << 32 | (u64)variant << 40 | (u64)thread->status.device << 48;
    struct count_cell *cell = cell_for(&count_cells, COUNT_CELL_BITS, thread, what);
    if (!cell)
        return;
    if (LIKELY(cell->claim.owner == thread->kernel_tid && cell->what == what &&
               cell->process == thread->status.process)) {
        cell->count.sum += amount;
        cell->count.events++;
    } else if (take_cell(&cell->claim)) {
        cell->process = thread->status.process;
        cell->what = what;
        cell->count = (struct count){1, amount};
        set_owner(&cell->claim, thread->kernel_tid);
    } else {
        count_without_cell(metric, variant, item, amount);
    }
}

// False if the launch is yet to be counted.
INLINE bool count_kernel_in_cell(const struct thread *thread, u64 handle, u64 grid, u64 block)
{
    const u64 has_shape = 1 << 16;
    u64 epoch_and_block = thread->epoch | block << 32;
    u64 grid_and_device =
        quick_bucket_of(&size_axis, grid) | has_shape | (u64)thread->status.device << 24;
    u64 mixed = handle + epoch_and_block + grid_and_device;
    struct kernel_cell *cell = cell_for(&kernel_cells, KERNEL_CELL_BITS, thread, mixed);
    if (!cell)
        return false;
    if (LIKELY(cell->claim.owner == thread->kernel_tid && cell->handle == handle &&
               cell->epoch_and_block == epoch_and_block &&
               cell->grid_and_device == grid_and_device &&
               cell->process == thread->status.process)) {
        cell->count.sum += grid;
        cell->count.events++;
        return true;
    }
    if (!take_cell(&cell->claim))
        return false;
    cell->process = thread->status.process;
    cell->handle = handle;
    cell->epoch_and_block = epoch_and_block;
    cell->grid_and_device = grid_and_device;
    cell->count = (struct count){1, grid};
    set_owner(&cell->claim, thread->kernel_tid);
    return true;
}
