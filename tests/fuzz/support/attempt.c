#include "attempt.h"

#include "base/json.h"
#include "cli/job_options.h"
#include "diagnose/diagnose.h"
#include "diagnose/hindsight.h"
#include "record/validate.h"
#include "run/attempt.h"
#include "run/bench.h"
#include "run/plan.h"
#include "run/recording.h"

#include <event2/event.h>
#include <stdlib.h>

enum { MOST_RANKS = 16, PATIENCE_S = 120, MOST_STOPS = 10 };

struct impatience {
    struct keeping *keeping;
    int stops;
};

static bool refused(const struct error *err)
{
    turn_away(err->message);
    return false;
}

bool prepare(const struct cli *cli, struct runs *runs, struct run *run)
{
    enum job_kind kind = job_kind_from_name(cli->command->name);
    struct job *job = ARENA_NEW(cli->arena, struct job);
    const struct launch asked = {.job = job,
                                 .env = &cli->env,
                                 .verify = true,
                                 .dry_run = cli_flag(cli, "dry-run"),
                                 .id = "0123456789ab",
                                 .outputs = "out"};
    struct error err = {.message = "it is too large"};

    if (cli_open_runs(cli, runs, &err) < 0 ||
        (kind == JOB_RUN ? job_from_options(cli, NULL, job, &err) : builtin_job_from_options(cli, kind, job, &err)) < 0)
        return refused(&err);
    job->level = kind == JOB_VERIFY ? LEVEL_CLUSTER : LEVEL_NONE;
    if (job_nodes(job) * job->gpus.value > MOST_RANKS || run_prepare(runs, job->platform, &asked, NULL, run, &err) < 0)
        return refused(&err);
    run->nonce = NONCE;
    run->signs = signs_load(cli->arena, runs->catalog, &err);
    return true;
}

static void on_impatience(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct impatience *impatience = context;
    struct keeping *keeping = impatience->keeping;

    REQUIRE(impatience->stops < MOST_STOPS);
    keeping->run->platform->stop(keeping->submission, impatience->stops++ > 0);
}

json_t *carry_out(struct run *run)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *plan = plan_attempt(run, 1, 0);
    struct logbook book = {.run = run, .record = recording_begin(run), .line = -1, .log = -1, .muted = true};
    struct keeping keeping = {run, &book, must_have(event_base_new()), .reader = log_reader_new(&arena, run->signs, 0)};
    struct impatience impatience = {.keeping = &keeping};
    struct event *timer = must_have(event_new(keeping.loop, -1, EV_PERSIST, on_impatience, &impatience));
    struct findings findings = {.arena = &arena, .catalog = run->runs->catalog};
    struct facts facts = run->facts;
    struct error err;

    /* As --force does, so that one odd answer does not hide all later ones. */
    if (!run->facts.cluster || !run->facts.cluster->unreachable)
        run->verdict = VERDICT_UNKNOWN;
    event_add(timer, &(struct timeval){.tv_sec = PATIENCE_S});
    attempt_carry_out(&keeping, &arena, &(struct attempt){.number = 1, .plan = plan}, &facts);
    if (facts.launch_problem)
        turn_away(facts.launch_problem);
    event_free(timer);
    event_base_free(keeping.loop);

    facts.stop_requested = impatience.stops;
    bench_read_results(&arena, &facts);
    const struct outcome outcome = diagnose_attempt(&facts, &findings);
    diagnose_in_hindsight(&facts, run->signs, keeping.reader, &findings);
    recording_add_attempt(book.record, json_text_at(book.record, "created_at"), &outcome, &findings);
    recording_finish(book.record, run, &facts, &outcome, &findings);
    if (getenv("FUZZ_VERBOSE"))
        fprintf(stderr, "%s\n", json_to_text(&arena, book.record, JSON_COMPACT));

    for (int node = 0; outcome.verdict == VERDICT_PASS && node < job_nodes(facts.job); node++) {
        REQUIRE(facts.nodes[node].stack.torch.hip && facts.nodes[node].ending.reason != END_UNSEEN);
        for (int gpu = 0; gpu < facts.gpus; gpu++)
            REQUIRE(facts.nodes[node].checks[gpu].step_count &&
                    facts.nodes[node].checks[gpu].steps->outcome == STEP_OK);
    }
    REQUIRE(record_validate(book.record, &err) == 0);
    if (has_turn(0, 3))
        show_record(book.record);
    return book.record;
}
