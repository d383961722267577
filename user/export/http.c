#include "export/http.h"

#include <microhttpd.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/util.h"

#define MAX_CLIENTS 64
#define REQUEST_BYTES ((size_t)16 << 10)
#define REQUEST_NS (5 * NS_PER_SECOND)
#define RESPONSE_NS (30 * NS_PER_SECOND)
#define DEADLINE_CHECK_MS 250

#define PLAIN_TEXT "text/plain; charset=utf-8"

/* A connection carries one request, so that it has one deadline. The library's own time-out starts
 * again at each byte, and would keep a client that drips for ever. */
struct client {
    int socket;
    uint64_t deadline;
};

struct http {
    struct MHD_Daemon *daemon;
    struct pages *pages;
    GThread *thread;
    int stop;
    bool is_loopback, serves_reports;
    GPtrArray *clients; /* those that have not been hung up on */
};

/* The library then sees the end of the stream, and closes the connection. */
static void hang_up(struct http *http, guint index)
{
    const struct client *client = g_ptr_array_remove_index(http->clients, index);

    shutdown(client->socket, SHUT_RDWR);
}

/* Makes way for a newcomer, or idle connections could lock a scraper out. */
static void hang_up_on_most_overdue(struct http *http)
{
    const struct client *const *clients = (const struct client *const *)http->clients->pdata;
    guint chosen = 0;

    for (guint i = 1; i < http->clients->len; i++)
        if (clients[i]->deadline < clients[chosen]->deadline)
            chosen = i;
    hang_up(http, chosen);
}

static void track_client(void *context, struct MHD_Connection *connection, void **slot,
                         enum MHD_ConnectionNotificationCode code)
{
    struct http *http = context;

    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        g_ptr_array_remove(http->clients, *slot);
        g_clear_pointer(slot, g_free);
        return;
    }
    if (http->clients->len >= MAX_CLIENTS)
        hang_up_on_most_overdue(http);
    struct client *client = g_new0(struct client, 1);
    client->socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    client->deadline = monotonic_ns() + REQUEST_NS;
    g_ptr_array_add(http->clients, *slot = client);
}

static void release_body(void *body)
{
    g_bytes_unref(body);
}

/* Takes `body`. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               GBytes *body)
{
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback_cls(
        g_bytes_get_size(body), (void *)g_bytes_get_data(body, NULL), release_body, body);

    if (!response) {
        g_bytes_unref(body);
        return MHD_NO;
    }
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result say(struct MHD_Connection *connection, unsigned status, const char *literal)
{
    return respond(connection, status, PLAIN_TEXT, g_bytes_new_static(literal, strlen(literal)));
}

static enum MHD_Result serve_page(struct http *http, struct MHD_Connection *connection, enum page_id id,
                                  const char *type)
{
    GBytes *page = pages_get(http->pages, id);

    return page ? respond(connection, MHD_HTTP_OK, type, page)
                : say(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "The tracer is busy. Try again.\n");
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result serve_report(struct http *http, struct MHD_Connection *connection)
{
    const char *host = header(connection, MHD_HTTP_HEADER_HOST);

    if (!http->is_loopback && !http->serves_reports)
        return say(connection, MHD_HTTP_FORBIDDEN,
                   "Reports hold paths and command lines. To serve them on this address, start gputrace "
                   "export with --serve-reports.\n");
    /* A web page can point its own name at 127.0.0.1, and have a browser here fetch for it. */
    if (http->is_loopback && host && !listen_host_is_loopback(host))
        return say(connection, MHD_HTTP_FORBIDDEN, "Ask for reports at localhost, 127.0.0.1 or [::1].\n");
    return serve_page(http, connection, PAGE_REPORT, "application/json");
}

static enum MHD_Result route(struct http *http, struct MHD_Connection *connection, const char *path)
{
    if (!strcmp(path, "/metrics"))
        return serve_page(http, connection, PAGE_METRICS, "text/plain; version=0.0.4; charset=utf-8");
    if (!strcmp(path, "/report"))
        return serve_report(http, connection);
    if (!strcmp(path, "/healthz"))
        return pages_supplier_is_alive(http->pages)
                   ? say(connection, MHD_HTTP_OK, "ok\n")
                   : say(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "The tracer has stopped answering.\n");
    return say(connection, strcmp(path, "/") ? MHD_HTTP_NOT_FOUND : MHD_HTTP_OK,
               "gputrace serves /metrics, /report and /healthz.\n");
}

/* Answers at the first call, once the headers are in, so a body is never read. */
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, UNUSED const char *version, UNUSED const char *upload,
                              UNUSED size_t *upload_size, UNUSED void **state)
{
    struct client *client =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    const char *length = header(connection, MHD_HTTP_HEADER_CONTENT_LENGTH);

    client->deadline = monotonic_ns() + RESPONSE_NS;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return say(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
    if ((length && strcmp(length, "0") != 0) || header(connection, MHD_HTTP_HEADER_TRANSFER_ENCODING))
        return say(connection, MHD_HTTP_CONTENT_TOO_LARGE, "Send no body.\n");
    return route(context, connection, path);
}

static int next_wait_ms(struct http *http)
{
    MHD_UNSIGNED_LONG_LONG ms;

    if (MHD_get_timeout(http->daemon, &ms) == MHD_YES)
        return (int)MIN(ms, DEADLINE_CHECK_MS);
    return http->clients->len ? DEADLINE_CHECK_MS : -1;
}

static void *serve(void *context)
{
    struct http *http = context;
    struct pollfd sources[] = {
        {http->stop, POLLIN, 0},
        {MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, POLLIN, 0},
    };

    /* Clients must not get the use of the tracer's raised priority. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), 0);
    while (!sources[0].revents) {
        poll(sources, ARRAY_SIZE(sources), next_wait_ms(http));
        MHD_run(http->daemon);
        for (guint i = http->clients->len; i-- > 0;)
            if (monotonic_ns() >= ((const struct client *)http->clients->pdata[i])->deadline)
                hang_up(http, i);
    }
    return NULL;
}

struct http *http_start(struct listening *listening, struct pages *pages, bool serves_reports)
{
    struct http *http = g_new(struct http, 1);

    *http = (struct http){
        .pages = pages,
        .stop = eventfd(0, EFD_CLOEXEC),
        .is_loopback = listening->is_loopback,
        .serves_reports = serves_reports,
        .clients = g_ptr_array_new(),
    };
    http->daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, http,            //
                                    MHD_OPTION_LISTEN_SOCKET, take_fd(&listening->socket), //
                                    MHD_OPTION_CONNECTION_LIMIT, 2u * MAX_CLIENTS,         //
                                    MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_BYTES,     //
                                    MHD_OPTION_NOTIFY_CONNECTION, track_client, http, MHD_OPTION_END);
    if (http->daemon && http->stop >= 0)
        http->thread = g_thread_try_new("gputrace-http", serve, http, NULL);
    if (!http->thread)
        g_clear_pointer(&http, http_stop);
    return http;
}

void http_stop(struct http *http)
{
    if (!http)
        return;
    pages_close(http->pages);
    if (http->thread) {
        eventfd_write(http->stop, 1);
        g_thread_join(http->thread);
    }
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    close_fd(&http->stop);
    g_ptr_array_unref(http->clients);
    g_free(http);
}
