/* Usage: recording-speed RECORDING
 * Replays a recording of a real run, alone and then while recording it again, and prints the rates. */
#include <inttypes.h>

#include "record/recorder.h"
#include "record/replay.h"

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static void count_event(void *events, UNUSED const struct event *event)
{
    ++*(uint64_t *)events;
}

static bool measure(const char *path, bool records)
{
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FCLOSE FILE *copy = tmpfile();
    g_autofree char *error = NULL;
    struct replay *replay = file && copy ? replay_open(file, &error) : NULL;
    uint64_t events = 0;

    if (!replay) {
        fprintf(stderr, "%s %s\n", path, error ?: "cannot be opened");
        return false;
    }
    struct recorder *recorder = records ? recorder_new(replay_analysis(replay), copy, UINT64_MAX) : NULL;
    analysis_listen(replay_analysis(replay), (struct listener){&events, .event = count_event});
    double start = cpu_seconds();
    error = replay_run(replay);
    const char *problem = error ?: recorder ? recorder_finish(recorder) : NULL;
    double rate = (double)events / (cpu_seconds() - start);

    if (problem)
        fprintf(stderr, "%s: %s\n", path, problem);
    else if (records)
        printf("replayed and recorded: %.0f events a CPU second, %.1f bytes each\n", rate,
               (double)ftell(copy) / (double)events);
    else
        printf("replayed %" PRIu64 " events: %.0f a CPU second\n", events, rate);
    recorder_free(recorder);
    replay_free(replay);
    return !problem;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        fputs("Usage: recording-speed RECORDING\n", stderr);
    return argc != 2 || !measure(argv[1], false) || !measure(argv[1], true);
}
