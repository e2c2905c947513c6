#include "module.h"

#include <unistd.h>

#include "context.h"
#include "export.h"
#include "handle.h"

struct module {
    const struct context *context;
    struct function *functions;
};

bool function_is_launchable(const struct function *function)
{
    return handle_is(HANDLE_FUNCTION, function) || handle_is(HANDLE_KERNEL, function);
}

static enum handle_type member_type(enum handle_type type)
{
    return type == HANDLE_LIBRARY ? HANDLE_KERNEL : HANDLE_FUNCTION;
}

static result load(enum handle_type type, struct module **loaded, const void *image)
{
    REQUIRE(loaded && image, INVALID_VALUE);
    REQUIRE(*loaded = handle_create(type, sizeof **loaded), OUT_OF_MEMORY);
    (*loaded)->context = type == HANDLE_MODULE ? context_current() : NULL;
    return SUCCESS;
}

static result load_file(enum handle_type type, struct module **loaded, const char *path)
{
    REQUIRE(!path || access(path, R_OK) == 0, FILE_NOT_FOUND);
    return load(type, loaded, path);
}

static result unload(enum handle_type type, struct module *module)
{
    context_drain(context_current());
    REQUIRE(handle_is(type, module), INVALID_HANDLE);
    for (struct function *function; (function = module->functions);) {
        module->functions = function->next;
        if (function->of_kernel)
            handle_destroy(HANDLE_FUNCTION, function->of_kernel);
        handle_destroy(member_type(type), function);
    }
    handle_destroy(type, module);
    return SUCCESS;
}

static result look_up(enum handle_type type, struct function **found, struct module *module,
                      const char *name)
{
    REQUIRE(found && name, INVALID_VALUE);
    REQUIRE(handle_is(type, module), INVALID_HANDLE);
    REQUIRE(*name, NOT_FOUND);
    struct kernel_tally *named = tally_of_kernel(name);
    REQUIRE(named, OUT_OF_MEMORY);
    struct function *function = named->look_ups++ ? module->functions : NULL;
    while (function && function->tally != named)
        function = function->next;
    if (!function) {
        REQUIRE(function = handle_create(member_type(type), sizeof *function), OUT_OF_MEMORY);
        *function = (struct function){
            .tally = named, .context = module->context, .next = module->functions};
        module->functions = function;
    }
    return STORE(found, function);
}

static result function_of_kernel(struct function **function, struct function *kernel)
{
    REQUIRE(handle_is(HANDLE_KERNEL, kernel), INVALID_HANDLE);
    if (!kernel->of_kernel) {
        REQUIRE(kernel->of_kernel = handle_create(HANDLE_FUNCTION, sizeof *kernel), OUT_OF_MEMORY);
        kernel->of_kernel->tally = kernel->tally;
    }
    return STORE(function, kernel->of_kernel);
}

EXPORT(cuModuleLoad, , 2000, NEEDS_CONTEXT, (struct module * *module, const char *path),
       load_file(HANDLE_MODULE, module, path));
EXPORT(cuModuleLoadData, , 2000, NEEDS_CONTEXT, (struct module * *module, const void *image),
       load(HANDLE_MODULE, module, image));
EXPORT(cuModuleLoadDataEx, , 2010, NEEDS_CONTEXT,
       (struct module * *module, const void *image, unsigned count, int *options, void **values),
       load(HANDLE_MODULE, module, image));
EXPORT(cuModuleLoadFatBinary, , 2000, NEEDS_CONTEXT, (struct module * *module, const void *image),
       load(HANDLE_MODULE, module, image));
EXPORT(cuModuleUnload, , 2000, NEEDS_INIT, (struct module * module), unload(HANDLE_MODULE, module));
EXPORT(cuModuleGetFunction, , 2000, NEEDS_INIT,
       (struct function * *function, struct module *module, const char *name),
       look_up(HANDLE_MODULE, function, module, name));
EXPORT(cuLibraryLoadData, , 12000, NEEDS_INIT,
       (struct module * *library, const void *image, int *jit_options, void **jit_values,
        unsigned jit_count, int *options, void **values, unsigned count),
       load(HANDLE_LIBRARY, library, image));
EXPORT(cuLibraryLoadFromFile, , 12000, NEEDS_INIT,
       (struct module * *library, const char *path, int *jit_options, void **jit_values,
        unsigned jit_count, int *options, void **values, unsigned count),
       load_file(HANDLE_LIBRARY, library, path));
EXPORT(cuLibraryUnload, , 12000, NEEDS_INIT, (struct module * library),
       unload(HANDLE_LIBRARY, library));
EXPORT(cuLibraryGetKernel, , 12000, NEEDS_INIT,
       (struct function * *kernel, struct module *library, const char *name),
       look_up(HANDLE_LIBRARY, kernel, library, name));
EXPORT(cuKernelGetFunction, , 12000, NEEDS_CONTEXT,
       (struct function * *function, struct function *kernel),
       function_of_kernel(function, kernel));
EXPORT(cuFuncGetName, , 12030, NEEDS_INIT, (const char **name, struct function *function),
       handle_is(HANDLE_FUNCTION, function) ? STORE(name, function->tally->name) : INVALID_HANDLE);
EXPORT(cuFuncSetAttribute, , 9000, NEEDS_INIT,
       (struct function * function, int attribute, int value),
       function_is_launchable(function) ? SUCCESS : INVALID_HANDLE);
// The first attribute is the most threads in a block. The rest are what the kernel uses.
EXPORT(cuFuncGetAttribute, , 2020, NEEDS_INIT, (int *value, int attribute, void *function),
       STORE(value, attribute ? 0 : MAX_THREADS_PER_BLOCK));
EXPORT(cuFuncSetCacheConfig, , 3000, NEEDS_INIT, (void *function, int configuration), SUCCESS);
EXPORT(cuOccupancyMaxActiveBlocksPerMultiprocessor, , 6050, NEEDS_INIT,
       (int *blocks, void *function, int block_size, size_t shared_bytes), STORE(blocks, 2));
EXPORT(cuOccupancyMaxActiveClusters, , 11070, NEEDS_INIT,
       (int *clusters, void *function, const void *configuration), STORE(clusters, 1));
// Libraries for any GPU link these, and only those of capability 9 and later may call them.
EXPORT(cuTensorMapEncodeTiled, , 12000, NEEDS_INIT, (void), NOT_SUPPORTED);
EXPORT(cuTensorMapEncodeIm2col, , 12000, NEEDS_INIT, (void), NOT_SUPPORTED);
