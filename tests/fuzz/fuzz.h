/* Each fuzz_NAME.c is a libFuzzer target. Nothing that one is given is ever run as code. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ(input)                                              \
    static void try_input(struct bytes input);                   \
    int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) \
    {                                                            \
        auto_free char *terminated = xmemdup(data, size);        \
        try_input((struct bytes){terminated, size});             \
        return 0;                                                \
    }                                                            \
    static void try_input(struct bytes input)

static inline void must(bool holds)
{
    if (!holds)
        abort();
}

/* It holds no invalid UTF-8, or it could not be sent. */
static inline void must_be_sendable(const json_t *value)
{
    auto_free char *text = json_dumps(value, JSON_ENCODE_ANY);
    must(text != NULL);
}

static inline void must_be_json(struct bytes text)
{
    json_auto_t *value = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    must(value != NULL);
}

/* For input that arrives in pieces. It changes with the input, so that every cut gets tried. */
static inline size_t piece_size_for(size_t input_size)
{
    return 1 + input_size % 37;
}
