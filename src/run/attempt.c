#include "run/attempt.h"

#include "diagnose/diagnose.h"
#include "diagnose/training.h"
#include "record/home.h"
#include "record/record.h"
#include "run/backlog.h"
#include "run/evidence.h"
#include "run/line.h"
#include "run/recording.h"

#include <event2/event.h>

enum { TAIL_SIZE = 8 * KIB };

struct node_log {
    struct frame_scanner scanner;
    struct backlog backlog;
};

struct live_attempt {
    struct keeping *keeping;
    struct logbook *book;
    struct arena *arena;
    struct facts *facts;
    struct evidence *evidence;
    struct buffer *tail;
    struct node_log *logs;
    int speaker;           /* the node whose log is being read */
    uint64_t saved_news;   /* count_news(), when the record was last saved */
    struct strings warned; /* the summaries of what the log has said of the nodes and the training */
};

static void on_output(void *context, const char *bytes, size_t size)
{
    struct live_attempt *attempt = context;

    logbook_write(attempt->book, attempt->speaker, bytes, size);
    if (attempt->speaker != attempt->facts->own_node)
        return;
    buffer_add_tail(attempt->tail, bytes, size);
    log_reader_feed(attempt->keeping->reader, bytes, size);
}

/* What many nodes share is said once. */
static bool is_unsaid(struct live_attempt *attempt, const struct finding *finding)
{
    if (strings_contain(&attempt->warned, finding->summary))
        return false;
    strings_add(attempt->arena, &attempt->warned, arena_strdup(attempt->arena, finding->summary));
    return true;
}

/* Now, since a job that hangs may never get to its verdict. */
static void warn_of_node(struct live_attempt *attempt, int node)
{
    cleanup_arena struct arena arena = {0};
    struct findings findings = {.arena = &arena, .catalog = attempt->evidence->catalog};

    diagnose_evidence(attempt->facts, node, &findings);
    for (size_t i = 0; i < findings.count; i++) {
        const struct finding *finding = findings.items[i];

        if (finding->severity == SEVERITY_WARNING && is_unsaid(attempt, finding))
            logbook_note(attempt->book, "warning: on node %d, %s [%s]", node, finding->summary, finding->cause);
    }
}

/* In the log and in `status`, while there are still hours to be saved. */
static void tell_of_training(struct live_attempt *attempt)
{
    cleanup_arena struct arena arena = {0};
    struct findings findings = {.arena = &arena, .catalog = attempt->evidence->catalog};

    findings_extend(&findings, &attempt->keeping->run->findings);

    size_t earlier = findings.count;
    check_training(attempt->facts, &findings);
    for (size_t i = earlier; i < findings.count; i++) {
        const struct finding *finding = findings.items[i];

        if (is_unsaid(attempt, finding))
            logbook_note(attempt->book, "%s%s [%s]", finding->severity == SEVERITY_WARNING ? "warning: " : "",
                         finding->summary, finding->cause);
    }
    json_put(attempt->book->record, "findings", findings_to_json(&findings));
}

/* It grows with each interim report of this node, the first and the last: nearly always, one prints the metrics. */
static uint64_t count_news(const struct facts *facts)
{
    const int nodes[] = {facts->own_node, 0, job_nodes(facts->job) - 1};
    uint64_t news = (uint64_t)facts->figures.progress.rows + (facts->figures.resumption.folder != NULL);

    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        news += (uint64_t)facts->nodes[nodes[i]].figures.at.value;
    return news;
}

/* For `status`, and for a run whose keeper is lost. The probe's pace bounds how often, whatever the nodes. */
static void save_new_figures(struct live_attempt *attempt)
{
    const struct node_figures *own = &attempt->facts->nodes[attempt->facts->own_node].figures;
    uint64_t news = count_news(attempt->facts);

    if (news == attempt->saved_news)
        return;
    attempt->saved_news = news;
    tell_of_training(attempt);
    if (own->at.known && !own->interim)
        return;
    recording_put_progress(attempt->book->record, attempt->facts);
    logbook_save_progress(attempt->book);
}

static const struct machine *machine_of(const struct facts *facts, const struct frame *frame)
{
    return frame->payload && frame->node < job_nodes(facts->job) ? facts->nodes[frame->node].machine : NULL;
}

static void on_frame(void *context, const struct frame *frame)
{
    struct live_attempt *attempt = context;
    const struct facts *facts = attempt->facts;
    bool had_started = attempt->evidence->started;
    bool was_seen = machine_of(facts, frame);

    logbook_write(attempt->book, attempt->speaker, frame->bytes, frame->size);
    evidence_add(attempt->evidence, frame);
    if (!was_seen && machine_of(facts, frame))
        warn_of_node(attempt, frame->node);
    for (size_t i = 0; i < attempt->evidence->news.count; i++)
        logbook_note(attempt->book, "%s", attempt->evidence->news.items[i]);
    attempt->evidence->news = (struct strings){0};
    save_new_figures(attempt);
    if (had_started || !attempt->evidence->started)
        return;
    if (facts->verify && facts->job->kind == JOB_RUN)
        logbook_note(attempt->book, "%s", recording_describe_checks(attempt->arena, facts));
    record_set_state(attempt->book->record, RUN_RUNNING);
    recording_put_progress(attempt->book->record, facts);
    logbook_save_progress(attempt->book);
}

static struct frame_scanner *scanner_of(struct live_attempt *attempt, int node)
{
    struct frame_scanner *scanner = &attempt->logs[node].scanner;

    attempt->speaker = node;
    scanner->nonce = attempt->keeping->run->nonce;
    scanner->output = on_output;
    scanner->frame = on_frame;
    scanner->context = attempt;
    return scanner;
}

static void scan(void *scanner, const char *bytes, size_t size)
{
    frames_feed(scanner, bytes, size);
}

/* The platform may no longer have what the earlier keeper saw. */
static void recall(struct live_attempt *attempt, int number)
{
    const struct run *run = attempt->keeping->run;

    attempt->book->muted = true;
    for (int node = 0; node < job_nodes(attempt->facts->job); node++) {
        const char *path = node == attempt->facts->own_node
                               ? home_log(attempt->arena, run->runs->home, run->launch.id)
                               : home_node_log(attempt->arena, run->runs->home, run->launch.id, node);

        backlog_read(&attempt->logs[node].backlog, path, run->nonce, number, scan, scanner_of(attempt, node));
        frames_flush(&attempt->logs[node].scanner);
    }
    attempt->book->muted = false;
}

static void on_log(void *context, int node, const char *bytes, size_t size)
{
    struct live_attempt *attempt = context;

    if (node >= 0 && node < job_nodes(attempt->facts->job))
        backlog_sift(&attempt->logs[node].backlog, bytes, size, scan, scanner_of(attempt, node));
}

static void on_note(void *context, const char *text)
{
    logbook_note(((struct live_attempt *)context)->book, "%s", text);
}

static void on_incident(void *context, const struct incident *incident)
{
    struct live_attempt *attempt = context;

    if (facts_add_incident(attempt->arena, attempt->facts, incident))
        logbook_note(attempt->book, "%s%s%s [%s]", incident->summary, incident->detail ? ": " : "",
                     text_or(incident->detail, ""), incident->cause);
}

static void on_changed(void *context)
{
    logbook_save_progress(((struct live_attempt *)context)->book);
}

static enum testimony testimony(void *context)
{
    return evidence_testimony(((struct live_attempt *)context)->evidence);
}

static const struct node_facts *nodes(void *context)
{
    return ((struct live_attempt *)context)->facts->nodes;
}

static void on_ended(void *context, const char *problem)
{
    struct live_attempt *attempt = context;

    for (int node = 0; node < job_nodes(attempt->facts->job); node++)
        frames_flush(scanner_of(attempt, node));
    attempt->facts->platform_problem = arena_strdup(attempt->arena, problem);
    attempt->keeping->submission = NULL;
    event_base_loopbreak(attempt->keeping->loop);
}

void attempt_carry_out(struct keeping *keeping, struct arena *arena, const struct attempt *planned, struct facts *facts)
{
    const struct run *run = keeping->run;
    cleanup_evidence struct evidence evidence = evidence_begin(arena, run->runs->catalog, facts, planned->number);
    cleanup_buffer struct buffer tail = {.limit = TAIL_SIZE};
    struct live_attempt attempt = {
        .keeping = keeping,
        .book = keeping->book,
        .arena = arena,
        .facts = facts,
        .evidence = &evidence,
        .tail = &tail,
        .logs = arena_alloc(arena, (size_t)job_nodes(facts->job), sizeof(struct node_log)),
    };
    const struct observer observer = {on_log, on_note, on_incident, on_changed, testimony, nodes, on_ended, &attempt};
    struct error err;

    /* The survey's are findings by now. */
    facts->incidents = NULL;
    facts->incident_count = 0;
    /* A node that failed its preflight starts the probe only to tell the others, if there are any. */
    if (run->verdict == VERDICT_FAIL && !run->launch.joining.master)
        return;

    if (planned->adopted)
        recall(&attempt, planned->number);
    keeping->submission = run->platform->submit(arena, &run->launch, planned, &observer, &err);
    if (!keeping->submission) {
        facts->launch_problem = arena_strdup(arena, err.message);
        return;
    }
    if (planned->adopted)
        logbook_note(keeping->book, "the run had lost its keeper, and is followed again");
    line_send(keeping->book->line, LINE_SUBMITTED, NULL, 0);
    run->platform->follow(keeping->submission, keeping->loop);
    while (keeping->submission)
        event_base_dispatch(keeping->loop);

    for (size_t i = 0; i < tail.size; i++)
        tail.data[i] = (char)(tail.data[i] ? tail.data[i] : ' ');
    facts->log_tail = buffer_text(&tail, arena);
}
