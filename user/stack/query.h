/* Questions that checks ask of a stack. Each takes NULL, for a stack that was lost. */
#pragma once

#include "stack/catalog.h"

#define ROLE_GPU_RUNTIME (ROLE_GPU_APIS | ROLE_OPENCL_DRIVER)

/* 0 for a place in no module. */
static inline unsigned place_roles(const struct place *place)
{
    return place->module ? place->module->roles : 0;
}

/* A library of a GPU runtime, and not a program that has one linked in. */
bool module_is_runtime(const struct module *module);

/* The module that called the function in the innermost frame. */
const struct module *stack_caller(const struct stack *stack);

/* The innermost frame past libc, libstdc++, the OpenCL loader and the modules with any of
 * `entry_roles`: whose code is at fault. */
const struct place *stack_blame(const struct stack *stack, unsigned entry_roles);

/* How many outer frames the two have in common. */
size_t stack_common_depth(const struct stack *a, const struct stack *b);

/* Whether `inner` was taken during the call at whose entry `call` was taken. */
bool stack_is_inside(const struct stack *inner, const struct stack *call);

bool stack_is_in_signal_handler(const struct stack *stack);

/* Whether a frame from `first` on lies in a GPU runtime. */
bool stack_passes_runtime(const struct stack *stack, size_t first);

bool stack_passes_module(const struct stack *stack, const struct module *module);

/* The function that the frame's code was compiled into, or NULL. */
const char *place_function(const struct place *place);

/* What the call instruction before a return address names, or NULL. */
const char *place_callee(const struct place *place);

/* As "fill (app.c:31)" or "libx.so+0x1a2b". The caller frees it. */
char *place_describe(const struct place *place);

/* The index of the frame that called into a GPU runtime from outside, or 0 if there is none. */
size_t stack_gpu_entry(const struct stack *stack);

/* The name of that call, or NULL. */
const char *stack_gpu_call(const struct stack *stack);

/* Whether `stack` runs in a signal handler that interrupted the innermost frame of `fault`. */
bool stack_was_interrupted_at(const struct stack *stack, const struct stack *fault);
