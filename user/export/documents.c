#include "export/documents.h"

#include "model/containers.h"
#include "output/report.h"

static GBytes *line_of(json_object *value)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);

    if (!stream || !json_write(stream, value) || fclose(stream))
        g_error("out of memory");
    return g_bytes_new_with_free_func(text, size, free, text);
}

static gboolean add_label(void *name, void *value, void *labels)
{
    json_object_object_add(labels, name, json_text(value));
    return false;
}

GBytes *document_of_finding(const struct dossier *dossier, const struct finding *finding)
{
    const struct process *process = dossier->process;
    g_autoptr(json_object) line = report_finding(dossier, finding);

    json_set_text(line, "host", dossier->host->name);
    json_set_number(line, "pid", process->pid);
    json_set_text(line, "comm", process_name(process));
    g_tree_foreach(process->labels, add_label, json_set(line, "labels", json_object_new_object()));
    return line_of(line);
}

GBytes *document_of_process(struct dossier *dossier)
{
    g_autoptr(json_object) process = report_process(dossier);

    return line_of(process);
}

/* Leaves off the last `cut` bytes. */
static void append(GString *text, GBytes *line, size_t cut)
{
    g_string_append_len(text, g_bytes_get_data(line, NULL), (gssize)(g_bytes_get_size(line) - cut));
}

GString *document_of_host(const char *host, const GPtrArray *processes, uint64_t omitted)
{
    g_autoptr(json_object) head = report_empty(host);
    GString *text = g_string_new(NULL);
    GBytes *process;

    json_object_object_del(head, "processes");
    if (omitted)
        json_set_number(head, "omitted_processes", (int64_t)omitted);
    g_autoptr(GBytes) opening = line_of(head);
    append(text, opening, strlen("}\n"));
    g_string_append(text, ",\"processes\":[");
    FOR_EACH_ITEM(process, processes) {
        g_string_append(text, process_index ? "," : "");
        append(text, process, strlen("\n"));
    }
    return g_string_append(text, "]}\n");
}
