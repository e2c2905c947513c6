// Graphs: lists of operations, which run one after another when launched.
#pragma once

#include "copy.h"
#include "module.h"

struct dimensions {
    unsigned x, y, z;
};

struct shape {
    struct dimensions grid, block;
    unsigned shared_bytes;
};

// The start of CUDA_KERNEL_NODE_PARAMS, in all its versions.
struct kernel_parameters {
    const struct function *function;
    struct shape shape;
    void **arguments;
};

struct operation {
    uint64_t nanoseconds;
    bool is_copy;
    struct copy copy;
    struct kernel_tally *name; // Null unless it is a kernel.
    struct kernel_parameters kernel;
    uint64_t ones; // Where the kernel of CUDA_SIM_ONES stores them.
};

// A child graph is a node of several operations.
struct node_work {
    size_t count;
    struct operation *operations;
};

struct graph_node {
    struct node_work work;
    struct graph *graph;
    struct graph_node *next;
};

struct graph {
    size_t count;
    struct graph_node *first, *last;
};

result graph_create(struct graph **graph);
result graph_destroy(struct graph *graph);
// The node is optional.
result graph_add(struct graph *graph, const struct operation *operation, struct graph_node **node);

// Each replaces `work` only if it succeeds.
result node_work_set(struct node_work *work, const struct operation *operations, size_t count);
result node_work_set_kernel(struct node_work *work, const struct kernel_parameters *parameters);
result node_work_set_copy(struct node_work *work, const void *layout);
result node_work_set_child(struct node_work *work, const struct graph *child);
// From a CUgraphNodeParams.
result node_work_set_any(struct node_work *work, const void *parameters);
