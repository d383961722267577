/* Short ways to build and read json-c values. The readers take anything, and give an empty answer
 * for what is missing or of another type. */
#pragma once

#include "output/escape.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

static inline void json_release(void *value)
{
    json_object_put(value);
}

/* `name` must be a literal. Returns `value`, which `object` now owns. */
static inline json_object *json_set(json_object *object, const char *name, json_object *value)
{
    json_object_object_add_ex(object, name, value, JSON_C_OBJECT_KEY_IS_CONSTANT);
    return value;
}

static inline void json_set_text(json_object *object, const char *name, const char *text)
{
    json_set(object, name, json_text(text));
}

static inline void json_set_number(json_object *object, const char *name, int64_t number)
{
    json_set(object, name, json_object_new_int64(number));
}

static inline void json_set_flag(json_object *object, const char *name, bool flag)
{
    json_set(object, name, json_object_new_boolean(flag));
}

static inline json_object *json_append(json_object *array, json_object *value)
{
    json_object_array_add(array, value);
    return value;
}

static inline json_object *json_get(const json_object *object, const char *name)
{
    return json_object_object_get(object, name);
}

static inline const char *json_as_text(json_object *value)
{
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

static inline const char *json_get_text(const json_object *object, const char *name)
{
    return json_as_text(json_get(object, name));
}

static inline int64_t json_get_number(const json_object *object, const char *name)
{
    return json_object_get_int64(json_get(object, name));
}

static inline bool json_get_flag(const json_object *object, const char *name)
{
    return json_object_get_boolean(json_get(object, name));
}

static inline size_t json_count(const json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

#define FOR_EACH_JSON(name, array)                                                                           \
    for (size_t name##_index = 0;                                                                            \
         name##_index < json_count(array) && ((name) = json_object_array_get_idx(array, name##_index), 1);   \
         name##_index++)
