// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Reads one item of a dict, or one attribute of an instance. Hashes of strings differ between
// processes, so entries are searched in order, starting from the one that matched last time.
#pragma once

#include "parent/cpython/memo.h"
#include "parent/cpython/objects.h"
#include "parent/hints.h"

enum { MOST_ENTRIES = 128, NO_ENTRY = MOST_ENTRIES, HASHED_ENTRY = 8 + sizeof(struct py_pair) };

struct dict_entries {
    u64 first_key;
    u32 count;
    u32 stride;
};

INLINE bool locate_entries(struct dict_entries *entries, u64 keys, u32 python_minor)
{
    u64 count;
    if (python_minor == 10) {
        struct py_keys_310 header;
        if (!COPY_FROM_USER(header, keys) || header.entries > header.size)
            return false;
        u64 index_bytes = header.size <= 0xff ? 1 : header.size <= 0xffff ? 2 : 4;
        entries->first_key = keys + sizeof(header) + header.size * index_bytes;
        entries->stride = HASHED_ENTRY;
        count = header.entries;
    } else {
        struct py_keys header;
        if (!COPY_FROM_USER(header, keys) || header.log2_index_bytes > 32 ||
            header.entries > 1ull << header.log2_index_bytes)
            return false;
        entries->first_key = keys + sizeof(header) + (1ull << header.log2_index_bytes);
        entries->stride = header.kind == PY_KEYS_GENERAL ? HASHED_ENTRY : sizeof(struct py_pair);
        count = header.entries;
    }
    entries->first_key += entries->stride - sizeof(struct py_pair);
    entries->count = count;
    return true;
}

GLOBAL u32 index_of_name(u64 key, u32 count, u32 stride, u32 name, u32 text_offset)
{
    NO_UNROLL
    for (u64 index = 0; index < MOST_ENTRIES; index++, key += stride) {
        PIN(index);
        if (index >= count)
            break;
        if (is_python_name(READ_USER(u64, key), name, text_offset))
            return index;
    }
    return NO_ENTRY;
}

// `values` is where the values lie if the keys are shared between instances, else zero.
INLINE u64 value_of_name(u64 keys, u64 values, u32 name, struct known_key *known,
                         const struct parent_hints *hints)
{
    struct dict_entries entries;
    struct py_pair entry;
    if (!locate_entries(&entries, keys, hints->python_minor))
        return UNREADABLE;
    u64 index = known->index;
    if (index >= entries.count ||
        !COPY_FROM_USER(entry, entries.first_key + index * entries.stride) || !entry.key ||
        entry.key != known->string) {
        index = index_of_name(entries.first_key, entries.count, entries.stride, name,
                              hints->string_text);
        if (index == NO_ENTRY)
            return entries.count > MOST_ENTRIES ? UNREADABLE : ABSENT;
        // Another thread may have resized the dict since the search.
        if (!COPY_FROM_USER(entry, entries.first_key + index * entries.stride) ||
            !is_python_name(entry.key, name, hints->string_text))
            return UNREADABLE;
        known->index = index;
        known->string = entry.key;
    }
    return values ? pointer_at(values + index * sizeof(u64)) : entry.value;
}

struct dict_storage {
    u64 keys;
    u64 values;
};

INLINE bool storage_of_dict(struct dict_storage *storage, u64 address,
                            const struct parent_hints *hints, struct python_thread *memo)
{
    struct py_dict dict;
    if (!COPY_FROM_USER(dict, address) ||
        !has_remembered_flag(dict.object.type, PY_FLAG_DICT, &memo->dict_type))
        return false;
    storage->keys = dict.keys;
    storage->values = dict.split_values;
    if (dict.split_values && hints->python_minor >= 13)
        storage->values += sizeof(struct py_values_header);
    return true;
}

// Since 3.11 an instance has no dict until something asks for one: only an array of values, in
// the order of keys that its type holds. Returns that array, or zero if there is a dict instead.
INLINE u64 bare_values(u64 instance, const struct span_class *class, u32 python_minor)
{
    if (python_minor == 11)
        return READ_USER(u64, instance + PY_MANAGED_VALUES_311);
    if (python_minor == 12) {
        u64 tagged = READ_USER(u64, instance + PY_MANAGED_DICT);
        return tagged & 1 ? tagged + 1 : 0;
    }
    if (!(class->flags & PY_FLAG_INLINE_VALUES))
        return 0;
    u64 header = instance + class->size;
    bool valid = READ_USER(struct py_values_header, header).valid == 1;
    return valid ? header + sizeof(struct py_values_header) : 0;
}

INLINE bool storage_of_instance(struct dict_storage *storage, u64 instance,
                                const struct span_class *class, const struct parent_hints *hints,
                                struct python_thread *memo)
{
    s64 dict_offset = PY_MANAGED_DICT;
    if (class->flags & PY_FLAG_MANAGED_DICT) {
        storage->values = bare_values(instance, class, hints->python_minor);
        if (storage->values) {
            storage->keys = READ_USER(u64, class->type + hints->type_shared_keys);
            return true;
        }
    } else {
        dict_offset = READ_USER(s64, class->type + PY_TYPE_DICT_OFFSET);
        if (dict_offset <= 0)
            return false;
    }
    return storage_of_dict(storage, READ_USER(u64, instance + dict_offset), hints, memo);
}
