// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The one object that the agent loads: a header for each family of calls.

#include "launch.h"
#include "wait.h"
#include "poll.h"
#include "callback.h"
#include "copy.h"
#include "memory.h"
#include "capture.h"
#include "graph.h"
#include "names.h"
#include "context.h"
#include "runtime.h"
#include "error_text.h"
#include "collectives.h"
#include "lifecycle.h"
#include "sockets.h"
#include "queries.h"
#include "registers.h"

char program_license[] SECTION("license") = "Dual BSD/GPL";
