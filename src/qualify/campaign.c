#include "qualify/campaign.h"

#include "base/clock.h"
#include "base/path.h"
#include "qualify/rows.h"
#include "record/allocations.h"
#include "record/home.h"
#include "run/line.h"
#include "run/recording.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { MOST_AT_ONCE = 32, LOOK_MS = 1000, LETTING_GO_MS = 5 };

struct member {
    json_t *row;
    int line; /* to its keeper; -1 marks a free place */
    int64_t give_up_at;
    bool given_up;
};

enum verdict campaign_success(const struct campaign *campaign)
{
    return campaign->run->launch.cpu ? VERDICT_REHEARSED : VERDICT_PASS;
}

static json_t *add_row(struct campaign *campaign, const struct errand *errand)
{
    json_t *row = row_begin(errand);

    json_array_append_new(campaign->rows, row);
    return row;
}

static void close_row(struct campaign *campaign, const json_t *row)
{
    logbook_note(&campaign->book, "%s", row_describe(campaign->arena, row));
    logbook_save_progress(&campaign->book);
}

void campaign_pass_over(struct campaign *campaign, const struct errand *errand, const char *why)
{
    json_t *row = add_row(campaign, errand);

    json_put_text(row, "summary", why);
    close_row(campaign, row);
}

/* A retry would hide a failure, and runs side by side must not share their outputs. */
static struct job job_for(const struct campaign *campaign, const struct errand *errand)
{
    struct job job = *campaign->run->launch.job;

    job.retries = (struct number){0};
    if (errand->gpus)
        job.gpus = number_of(errand->gpus);
    if (job.outputs)
        job.outputs = path_join(
            campaign->arena, job.outputs,
            arena_printf(campaign->arena, "%s-%zu", campaign->run->launch.id, json_array_size(campaign->rows)));
    return job;
}

static int start_run(struct campaign *campaign, const struct errand *errand, size_t companions, json_t *row,
                     struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct run *whole = campaign->run;
    const struct job job = job_for(campaign, errand);
    struct runs runs = *whole->runs;
    cleanup_run struct run run = {0};
    const struct launch asked = {
        .job = &job,
        .env = whole->launch.env,
        .cpu = whole->launch.cpu,
        .verify = true,
        .force = whole->launch.force,
        .machine = errand->machine,
        .gpu_class = errand->gpu_class,
        .avoid = errand->avoid,
        .reallocate = errand->reallocate,
        .part_of = whole->launch.id,
        .companions = (int)MAX(companions, 2), /* even one alone comes just before or after others */
    };

    runs.arena = &arena;
    if (run_prepare(&runs, whole->platform->name, &asked, NULL, &run, err) < 0)
        return -1;
    if (!text_equal(run.contents.digest, whole->contents.digest))
        return fail(err, "the job's files have changed since the first run");

    int line = run_start(&run, err);
    if (line >= 0)
        json_put_text(row, "run", run.launch.id);
    return line;
}

static void start_member(struct campaign *campaign, const struct errand *errand, size_t companions,
                         struct member *member)
{
    int64_t patience = number_or(campaign->patience_ms, number_of(campaign->allocations.patience_ms)).value;
    struct error err;

    *member = (struct member){.row = add_row(campaign, errand), .give_up_at = patience ? clock_ms() + patience : 0};
    member->line = start_run(campaign, errand, companions, member->row, &err);
    if (member->line < 0) {
        json_put_text(member->row, "summary", err.message);
        close_row(campaign, member->row);
        return;
    }
    logbook_note(&campaign->book, "%s: started run %s", row_label(campaign->arena, member->row),
                 json_text_at(member->row, "run"));
    logbook_save_progress(&campaign->book);
}

static json_t *record_of(const struct campaign *campaign, const struct member *member)
{
    cleanup_arena struct arena arena = {0};
    struct runs runs = *campaign->run->runs;
    struct error ignored;

    runs.arena = &arena;
    return runs_find(&runs, json_text_at(member->row, "run"), &ignored);
}

/* What a dead keeper left would be paid for until the campaign's end, and beyond. */
static void clear_up_after(struct campaign *campaign, const json_t *record)
{
    struct error err;

    if (!text_equal(json_text_at(record, "state"), run_state_name(RUN_LOST)) || !runs_may_cost(record))
        return;

    json_auto_t *ended = runs_stop(campaign->run->runs, record, true, &err);
    if (!ended)
        finding_cite(findings_add(&campaign->findings, "orphan", "what was made for run %s may go on costing money",
                                  record_id(record)),
                     "%s", err.message);
}

static void finish_member(struct campaign *campaign, struct member *member)
{
    pid_t keeper;

    /* A keeper that ends lets go of its line just before its lock. */
    fd_close(&member->line);
    while (home_run_is_kept(campaign->run->runs->home, json_text_at(member->row, "run"), &keeper))
        clock_sleep(LETTING_GO_MS);

    json_auto_t *record = record_of(campaign, member);
    clear_up_after(campaign, record);
    row_finish(member->row, record, campaign->book.record, &campaign->findings);
    if (member->given_up && record_cause(record) == NULL)
        json_put_text(member->row, "summary", "it was not given a machine in time");
    close_row(campaign, member->row);
}

static void lose_patience(const struct campaign *campaign, struct member *member)
{
    if (member->line < 0 || !member->give_up_at || clock_ms() < member->give_up_at)
        return;

    cleanup_arena struct arena arena = {0};
    json_auto_t *record = record_of(campaign, member);
    member->give_up_at = 0;
    member->given_up =
        json_to_strings(&arena, record_machines(record)).count < (size_t)job_nodes(campaign->run->launch.job);
    if (member->given_up)
        line_send(member->line, LINE_STOP, NULL, 0);
}

/* 0 if there is none, else LINE_STOP or LINE_KILL. */
static char take_order(struct campaign *campaign, const struct pollfd *signals, const struct pollfd *line,
                       struct line_message *message)
{
    struct signalfd_siginfo signal;

    if (signals->revents && read(signals->fd, &signal, sizeof signal) > 0)
        return signal.ssi_signo == SIGQUIT ? LINE_KILL : LINE_STOP;
    if (line->revents && line_receive(line->fd, message) >= 0)
        return message->kind;
    if (line->revents)
        fd_close(&campaign->book.line);
    return 0;
}

/* Returns how many are still going. */
static size_t attend(struct campaign *campaign, struct member *members, int milliseconds)
{
    cleanup_arena struct arena arena = {0};
    struct line_message *message = ARENA_NEW(&arena, struct line_message);
    struct pollfd watched[MOST_AT_ONCE + 2] = {{campaign->signals, POLLIN, 0}, {campaign->book.line, POLLIN, 0}};
    size_t going = 0;

    for (size_t i = 0; i < MOST_AT_ONCE; i++)
        watched[i + 2] = (struct pollfd){members[i].line, POLLIN, 0};
    poll(watched, COUNT_OF(watched), milliseconds);

    char order = take_order(campaign, &watched[0], &watched[1], message);
    if (order && !campaign->stopped)
        logbook_note(&campaign->book, "stopping the runs");
    campaign->stopped |= order != 0;
    for (size_t i = 0; i < MOST_AT_ONCE; i++) {
        if (watched[i + 2].revents && line_receive(members[i].line, message) < 0)
            finish_member(campaign, &members[i]);
        if (order && members[i].line >= 0)
            line_send(members[i].line, (enum line_kind)order, NULL, 0);
        lose_patience(campaign, &members[i]);
        going += members[i].line >= 0;
    }
    return going;
}

void campaign_run(struct campaign *campaign, const struct errand *errands, size_t count)
{
    struct member members[MOST_AT_ONCE];
    size_t started = 0;

    for (size_t i = 0; i < MOST_AT_ONCE; i++)
        members[i] = (struct member){.line = -1};
    for (size_t going = attend(campaign, members, 0); going || (started < count && !campaign->stopped);) {
        bool has_room = started < count && !campaign->stopped && going < MOST_AT_ONCE;
        struct member *place = members;

        while (has_room && place->line >= 0)
            place++;
        if (has_room)
            start_member(campaign, &errands[started++], MIN(count, MOST_AT_ONCE), place);
        going = attend(campaign, members, has_room ? 0 : LOOK_MS);
    }
}

int campaign_check_platform(const char *name, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct platform *platform = platform_find(name, err);
    struct strings able = platform_names(&arena, NEED_ALLOCATIONS);

    if (platform && !platform->allocations)
        return fail(err, "--on %s has no separate machines to try; these have: %s", name,
                    strings_join(&arena, &able, ", "));
    return platform ? 0 : -1;
}

/* A lack of machines is for each run to meet, so that it ends in rows and `unknown`, not in a failure of the job. */
static bool can_begin(const struct run *run)
{
    for (size_t i = 0; i < run->findings.count; i++)
        if (run->findings.items[i]->severity == SEVERITY_ERROR &&
            !cause_is_lack_of_machine(run->findings.items[i]->cause))
            return false;
    return true;
}

static json_t *begin_record(struct campaign *campaign)
{
    json_t *record = recording_begin(campaign->run);

    campaign->rows = must_have(json_array());
    json_put_text(record, "kind", campaign->kind);
    json_put(record, "outputs", json_null());
    json_put(record, "deployment", json_object());
    json_put(record, "allocations", campaign->rows);
    return record;
}

static void finish_record(struct campaign *campaign, enum verdict verdict)
{
    struct findings preflight = {.arena = campaign->arena, .catalog = campaign->findings.catalog};
    json_t *record = campaign->book.record;

    if (campaign->stopped)
        findings_add(&campaign->findings, "stopped", "the runs were stopped before they finished")->fix =
            "Start it again for a verdict.";
    findings_extend(&preflight, &campaign->run->findings);
    if (can_begin(campaign->run))
        findings_soften(&preflight, 0);
    findings_extend(&campaign->findings, &preflight);
    if (findings_first_error(&campaign->findings))
        verdict = VERDICT_FAIL;
    else if (campaign->stopped)
        verdict = VERDICT_UNKNOWN;
    record_set_state(record, campaign->stopped ? RUN_STOPPED : RUN_FINISHED);
    recording_put_outcome(record,
                          &(struct outcome){.verdict = verdict, .exit_code = json_number_at(record, "exit_code")},
                          &campaign->findings);
    recording_put_fingerprint(record, campaign->run);
}

static void lead(const struct run *run, int line, void *context)
{
    struct campaign *campaign = context;
    enum verdict verdict = VERDICT_FAIL;
    sigset_t stopping;

    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    sigaddset(&stopping, SIGQUIT);
    sigprocmask(SIG_BLOCK, &stopping, NULL);
    campaign->signals = signalfd(-1, &stopping, SFD_CLOEXEC);
    campaign->findings = (struct findings){.arena = campaign->arena, .catalog = run->runs->catalog};
    if (logbook_open(run, line, begin_record(campaign), &campaign->book) < 0)
        return;
    if (can_begin(run)) {
        logbook_announce(&campaign->book, arena_printf(campaign->arena, "%s %s (%s) on %s", campaign->kind,
                                                       run->launch.id, run->launch.job->name, run->platform->name));
        record_set_state(campaign->book.record, RUN_RUNNING);
    }
    line_send(line, LINE_ACCEPTED, NULL, 0);
    line_send(line, LINE_SUBMITTED, NULL, 0);
    if (can_begin(run))
        verdict = campaign->lead(campaign);
    finish_record(campaign, verdict);
    logbook_release(&campaign->book);
    logbook_save_progress(&campaign->book);
}

int campaign_start(struct campaign *campaign, struct error *err)
{
    const struct run *run = campaign->run;

    if (can_begin(run) && run->platform->allocations(campaign->arena, &run->launch, &campaign->allocations, err) < 0)
        return -1;
    if (campaign->needs_list && campaign->allocations.unlisted)
        return fail(err, "the nodes are not known: %s", campaign->allocations.unlisted);
    return run_detach(run, lead, campaign, err);
}
