/* Has the probes in place before a launched command's first instruction. */
#include <errno.h>
#include <string.h>

#include "trace/labels.h"
#include "trace/tracer.h"

#define MAX_WORDS_TRIED 64

static char *find_program(const char *word, char **environment)
{
    if (strchr(word, '/'))
        return g_strdup(word);
    g_auto(GStrv) folders = g_strsplit(g_environ_getenv(environment, "PATH") ?: "/bin:/usr/bin", ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(**folder ? *folder : ".", word, NULL);
        if (!access(path, X_OK) && g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

static void expect(struct tracer *tracer, pid_t pid, const char *program, char **environment)
{
    g_autofree struct request *request = g_new(struct request, 1);
    int size = snprintf(request->text, sizeof(request->text), "%s%c%s%c%s", program, '\0',
                        g_environ_getenv(environment, "LD_LIBRARY_PATH") ?: "", '\0',
                        g_environ_getenv(environment, "LD_PRELOAD") ?: "");

    request->type = REQUEST_EXPECT;
    request->pid = (uint32_t)pid;
    if (size < (int)sizeof(request->text))
        helper_ask(&tracer->helper, request, BARE_REQUEST_BYTES + (size_t)size + 1);
}

/* In `env VAR=1 nice ./app` or `sh -c './app; true'`, a later word is the program that matters. Any
 * word that names a program or library is worth the guess. */
static void expect_words(struct tracer *tracer, pid_t pid, char *const *argv, char *const *environment)
{
    g_autofree char *line = g_strjoinv(" ", (char **)argv + 1);
    g_auto(GStrv) words = g_strsplit_set(line, " \t\n;&|()'\"", -1);
    g_auto(GStrv) variables = g_strdupv((char **)environment);
    g_autofree char *first = find_program(argv[0], variables);
    size_t tried = 0;

    expect(tracer, pid, first ?: argv[0], variables);
    for (char **word = words; *word && tried < MAX_WORDS_TRIED; word++) {
        char *equals = strchr(*word, '=');
        if (!**word || **word == '-')
            continue;
        tried++;
        if (equals && equals > *word) {
            *equals = '\0';
            variables = g_environ_setenv(variables, *word, equals + 1, true);
            continue;
        }
        g_autofree char *program = find_program(*word, variables);
        if (program && !access(program, X_OK))
            expect(tracer, pid, program, variables);
    }
}

int tracer_follow_launch(struct tracer *tracer, pid_t pid, char *const *argv, char *const *environment)
{
    g_autoptr(GString) command = g_string_new(NULL);
    int error = helper_ask_about(&tracer->helper, REQUEST_LAUNCH, pid);
    uint64_t now = monotonic_ns();

    if (error)
        return error;
    for (char *const *word = argv; *word; word++)
        g_string_append_len(command, *word, (gssize)strlen(*word) + 1);
    tracer_feed(tracer, &(struct event){EVENT_START, pid, pid, now, .start = {PROCESS_LAUNCHED, getpid()}});
    tracer_feed(tracer, &(struct event){EVENT_COMMAND, pid, pid, now,
                                        .command = {command->str, MIN(command->len, EXEC_ARG_BYTES)}});
    labels_read(tracer, tracer_add(tracer, pid), environment);
    expect_words(tracer, pid, argv, environment);
    return tracer->helper.socket < 0 ? -EPIPE : 0;
}
