// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Recognises CPython's types and strings.
#pragma once

#include "parent/address.h"
#include "parent/cpython/layout.h"

INLINE u64 type_of(u64 object)
{
    return READ_USER(u64, object + __builtin_offsetof(struct py_object, type));
}

INLINE bool has_type_flag(u64 type, u64 flag)
{
    return READ_USER(u64, type + PY_TYPE_FLAGS) & flag;
}

// The same, skipping the read for the type that last passed.
INLINE bool has_remembered_flag(u64 type, u64 flag, u64 *passed)
{
    if (type && type == *passed)
        return true;
    if (!has_type_flag(type, flag))
        return false;
    *passed = type;
    return true;
}

// Up to eight characters of a literal as one word, so that the object needs no data section.
#define TEXT_BYTE(text, at) ((u64)(text "\0\0\0\0\0\0\0\0")[at] << 8 * (at))
#define TEXT_WORD(text)                                                                            \
    (TEXT_BYTE(text, 0) | TEXT_BYTE(text, 1) | TEXT_BYTE(text, 2) | TEXT_BYTE(text, 3) |           \
     TEXT_BYTE(text, 4) | TEXT_BYTE(text, 5) | TEXT_BYTE(text, 6) | TEXT_BYTE(text, 7))

// Only for classes written in Python. A built-in type's name lies in a page of the executable
// that may never have been touched, and a probe cannot fault it in.
INLINE bool is_class_named(u64 type, u64 first_word, u64 second_word)
{
    u64 name[2] = {};
    bpf_probe_read_user_str(name, sizeof(name), READ_USER(u64, type + PY_TYPE_NAME));
    return name[0] == first_word && name[1] == second_word;
}

enum python_name { NAME_OF_VARIABLE, NAME_OF_SPAN_KEY, NAME_OF_ATTRIBUTE, NAME_OF_BACKWARD };

enum { UUID_LENGTH = 36 };

GLOBAL int is_python_name(u64 string, u32 name, u32 text_offset)
{
    u64 length = READ_USER(u64, string + PY_LENGTH), text[2];
    if (!COPY_FROM_USER(text, string + text_offset))
        return false;
    u64 first = text[0], second = text[1];
    if (name == NAME_OF_ATTRIBUTE)
        return length == 8 && first == TEXT_WORD("_context");
    if (name == NAME_OF_BACKWARD)
        return length == 20 && first == TEXT_WORD("_engine_") && second == TEXT_WORD("run_back");
    if (name == NAME_OF_VARIABLE)
        return length == 15 && first == TEXT_WORD("current_") && second == TEXT_WORD("context");
    return length == 13 + UUID_LENGTH && first == TEXT_WORD("current-") &&
           (second & 0xffffffffff) == TEXT_WORD("span-");
}
