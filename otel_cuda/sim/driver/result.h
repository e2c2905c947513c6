// The driver's result codes, and shorthands for passing them on.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ERRORS(X)                                                                                  \
    X(INVALID_VALUE, 1, "an argument is out of range")                                             \
    X(OUT_OF_MEMORY, 2, "out of memory")                                                           \
    X(NOT_INITIALIZED, 3, "cuInit has not succeeded")                                              \
    X(DEINITIALIZED, 4, "the process is exiting")                                                  \
    X(NO_DEVICE, 100, "no device is visible")                                                      \
    X(INVALID_DEVICE, 101, "no such device")                                                       \
    X(INVALID_CONTEXT, 201, "no usable context")                                                   \
    X(FILE_NOT_FOUND, 301, "no such file")                                                         \
    X(OPERATING_SYSTEM, 304, "the simulator's state file is unusable")                             \
    X(INVALID_HANDLE, 400, "no such handle")                                                       \
    X(ILLEGAL_STATE, 401, "the object is in the wrong state")                                      \
    X(NOT_FOUND, 500, "no such symbol")                                                            \
    X(NOT_READY, 600, "work is still queued")                                                      \
    X(CONTEXT_IS_DESTROYED, 709, "the context was destroyed")                                      \
    X(HOST_MEMORY_ALREADY_REGISTERED, 712, "the range is already pinned")                          \
    X(HOST_MEMORY_NOT_REGISTERED, 713, "the range is not pinned")                                  \
    X(NOT_SUPPORTED, 801, "the simulator does not model this")                                     \
    X(STREAM_CAPTURE_UNSUPPORTED, 900, "not allowed during capture")                               \
    X(STREAM_CAPTURE_INVALIDATED, 901, "an earlier error spoiled the capture")                     \
    X(STREAM_CAPTURE_MERGE, 902, "two captures cannot be joined")                                  \
    X(STREAM_CAPTURE_UNMATCHED, 903, "the capture began on another stream")                        \
    X(STREAM_CAPTURE_UNJOINED, 904, "a stream did not rejoin the capture's first stream")          \
    X(STREAM_CAPTURE_ISOLATION, 905, "captured work cannot depend on uncaptured work")             \
    X(STREAM_CAPTURE_IMPLICIT, 906, "the legacy stream would depend on captured work")             \
    X(CAPTURED_EVENT, 907, "the event was recorded in a capture")                                  \
    X(GRAPH_EXEC_UPDATE_FAILURE, 910, "the graphs differ in shape")

#define ENUMERATOR(name, code, text) name = code,
typedef enum { SUCCESS = 0, ERRORS(ENUMERATOR) } result;
#undef ENUMERATOR

#define REQUIRE(condition, error)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return (error);                                                                        \
    } while (0)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        result outcome = (call);                                                                   \
        REQUIRE(outcome == SUCCESS, outcome);                                                      \
    } while (0)

// Write an output argument, which the caller may have left null.
#define STORE(output, value) ((output) ? (*(output) = (value), SUCCESS) : INVALID_VALUE)

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
