/* Loops over GLib's containers. */
#pragma once

#include <glib.h>

/* `name` is a pointer variable that the caller has declared. */
#define FOR_EACH_VALUE(name, table)                                                                          \
    for (GHashTableIter name##_cursor, *name##_at = start_iterating(&name##_cursor, table);                  \
         g_hash_table_iter_next(name##_at, NULL, (void **)&(name));)

#define REMOVE_CURRENT_VALUE(name) g_hash_table_iter_remove(name##_at)

#define FOR_EACH_ITEM(name, array)                                                                           \
    for (guint name##_index = 0; name##_index < (array)->len && ((name) = (array)->pdata[name##_index], 1);  \
         name##_index++)

static inline GHashTableIter *start_iterating(GHashTableIter *cursor, GHashTable *table)
{
    g_hash_table_iter_init(cursor, table);
    return cursor;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
