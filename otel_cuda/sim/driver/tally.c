#include "tally.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "export.h"
#include "timeline.h"

struct tally tally;

static struct kernel_tally *kernels;
static void *kernels_by_name;

static const char *const direction_names[DIRECTIONS] = {
    [HOST_TO_DEVICE] = "MemcpyHostToDevice",
    [DEVICE_TO_HOST] = "MemcpyDeviceToHost",
    [DEVICE_TO_DEVICE] = "MemcpyDeviceToDevice",
    [HOST_TO_HOST] = "MemcpyHostToHost",
    [PEER] = "MemcpyPeer",
};

static const char *const wait_names[WAIT_KINDS] = {
    [WAIT_STREAM] = "stream",     [WAIT_EVENT] = "event",
    [WAIT_CONTEXT] = "context",   [WAIT_SYNCHRONOUS_COPY] = "synchronous copy",
    [WAIT_CALLBACK] = "callback", [WAIT_COPY] = "copy",
    [WAIT_LAUNCH] = "launch",     [WAIT_MEMORY] = "memory",
};

enum { BRIEF_NS = 100 * 1000 };

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct kernel_tally *)left)->name,
                  ((const struct kernel_tally *)right)->name);
}

struct kernel_tally *tally_of_kernel(const char *name)
{
    struct kernel_tally **known =
        tfind(&(struct kernel_tally){.name = name}, &kernels_by_name, by_name);
    if (known)
        return *known;
    struct kernel_tally *kernel = malloc(sizeof *kernel + strlen(name) + 1);
    if (!kernel)
        return NULL;
    *kernel = (struct kernel_tally){strcpy((char *)(kernel + 1), name), .next = kernels};
    if (tsearch(kernel, &kernels_by_name, by_name))
        return kernels = kernel;
    free(kernel);
    return NULL;
}

void tally_wait(enum wait_kind kind, uint64_t foreseen_ns)
{
    if (kind < WAIT_COPY || foreseen_ns > BRIEF_NS)
        tally.waits[kind]++;
    else if (foreseen_ns)
        tally.brief_waits[kind]++;
}

void tally_reset(void)
{
    tally = (struct tally){0};
    for (struct kernel_tally *kernel = kernels; kernel; kernel = kernel->next)
        kernel->launches = kernel->runs_in_graphs = 0;
    for (struct export *export = exports; export; export = export->next)
        export->calls = 0;
}

struct json_object {
    FILE *file;
    const char *separator;
};

static struct json_object open_object(FILE *file, const char *key)
{
    fprintf(file, ", \"%s\": {", key);
    return (struct json_object){file, ""};
}

static void write_member(struct json_object *object, const char *key, uint64_t value)
{
    fprintf(object->file, "%s\"", object->separator);
    for (const unsigned char *letter = (const unsigned char *)key; *letter; letter++) {
        if (*letter < ' ' || *letter == '"' || *letter == '\\')
            fprintf(object->file, "\\u%04x", *letter);
        else
            fputc(*letter, object->file);
    }
    fprintf(object->file, "\": %lu", value);
    object->separator = ", ";
}

static void write_by_direction(FILE *file, const char *key, const uint64_t *values)
{
    struct json_object object = open_object(file, key);
    for (int direction = 0; direction < DIRECTIONS; direction++) {
        if (tally.copies[direction])
            write_member(&object, direction_names[direction], values[direction]);
    }
    fputc('}', file);
}

static void write_by_wait(FILE *file, const char *key, const uint64_t *values)
{
    struct json_object object = open_object(file, key);
    for (int kind = 0; kind < WAIT_KINDS; kind++) {
        if (values[kind])
            write_member(&object, wait_names[kind], values[kind]);
    }
    fputc('}', file);
}

static void write_by_kernel(FILE *file, const char *key, size_t field)
{
    struct json_object object = open_object(file, key);
    for (const struct kernel_tally *kernel = kernels; kernel; kernel = kernel->next) {
        uint64_t count = *(const uint64_t *)((const char *)kernel + field);
        if (count)
            write_member(&object, kernel->name, count);
    }
    fputc('}', file);
}

static void write_json(FILE *file)
{
    fputc('{', file);
    struct json_object object = {file, ""};
    write_member(&object, "pid", getpid());
    write_member(&object, "kernel_launches", tally.kernel_launches);
    write_member(&object, "graph_launches", tally.graph_launches);
    write_member(&object, "allocated_bytes", tally.allocated_bytes);
    write_by_direction(file, "copies", tally.copies);
    write_by_direction(file, "copied_bytes", tally.copied_bytes);
    write_by_wait(file, "waits", tally.waits);
    write_by_wait(file, "brief_waits", tally.brief_waits);
    write_by_kernel(file, "launches_by_kernel", offsetof(struct kernel_tally, launches));
    write_by_kernel(file, "graph_kernels", offsetof(struct kernel_tally, runs_in_graphs));
    write_by_kernel(file, "looked_up", offsetof(struct kernel_tally, look_ups));

    object = open_object(file, "calls");
    for (const struct export *export = exports; export; export = export->next) {
        if (export->calls)
            write_member(&object, export->symbol, export->calls);
    }
    fputs("}}\n", file);
}

static bool was_called(void)
{
    const struct export *export = exports;
    while (export && export->calls == 0)
        export = export->next;
    return export != NULL;
}

void tally_write(void)
{
    const char *directory = getenv("CUDA_SIM_TALLY");
    if (!directory || !*directory || !was_called())
        return;
    // Process ids repeat between containers, and a reader must never see half a file.
    char partial[PATH_MAX], complete[PATH_MAX + sizeof ".json"];
    snprintf(partial, sizeof partial, "%s/%020lu-XXXXXX", directory, timeline_now());
    int descriptor = mkstemp(partial);
    snprintf(complete, sizeof complete, "%s.json", partial);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (file) {
        fchmod(descriptor, 0644);
        write_json(file);
    }
    if (!file || fclose(file) != 0 || rename(partial, complete) != 0)
        fprintf(stderr, "simulated libcuda: CUDA_SIM_TALLY=%s: %s\n", directory, strerror(errno));
}
