// What every call passes through, and what happens to the driver at fork and exit.
#include "export.h"

#include "context.h"
#include "device.h"
#include "host_work.h"
#include "tally.h"
#include "timeline.h"

struct export *exports;
__thread const struct export *current_export;
__attribute__((used)) uint32_t driver_phase;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void driver_lock(void)
{
    pthread_mutex_lock(&lock);
}

void driver_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void driver_await(pthread_cond_t *condition)
{
    pthread_cond_wait(condition, &lock);
}

void export_register(struct export *export)
{
    export->next = exports;
    exports = export;
}

result export_enter(struct export *export)
{
    driver_lock();
    REQUIRE(driver_phase != EXITING, DEINITIALIZED);
    current_export = export;
    export->calls++;
    if (export->needs == NEEDS_NOTHING)
        return SUCCESS;
    REQUIRE(device_count() > 0, NOT_INITIALIZED);
    return export->needs == NEEDS_CONTEXT ? context_check(context_current()) : SUCCESS;
}

static void start_child(void)
{
    tally_reset();
    timeline_forget_seat();
    host_work_forget();
    driver_unlock();
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(driver_lock, driver_unlock, start_child);
}

__attribute__((destructor)) static void stop(void)
{
    driver_lock();
    driver_phase = EXITING;
    tally_write();
    driver_unlock();
}
