/* A records file: read, shown in every form, written again, and put to the gate. */
#include "support/fuzz.h"

#include "job/job.h"
#include "record/ledger.h"
#include "record/portable.h"
#include "record/record.h"
#include "run/bench.h"

static int visit(void *ledger, json_t *record, struct error *err)
{
    struct arena *arena = current_input()->arena;
    json_auto_t *portable = record_portable(record);
    json_auto_t *again = record_portable(portable);

    REQUIRE(json_equal(portable, again));
    show_record(record);
    bench_recall(arena, record, &(struct bench_facts){0});
    job_from_json(arena, json_object_get(record, "job"), JOB_RUN, &(struct job){0}, err);
    return ledger_add(ledger, record, err);
}

void fuzz(struct input *input)
{
    cleanup_ledger struct ledger ledger = {.arena = input->arena};
    struct error err;

    write_file("records.json", input->whole.bytes, input->whole.size);
    if (ledger_read("records.json", &(struct record_visitor){visit, &ledger}, &err) < 0) {
        turn_away(err.message);
        return;
    }
    REQUIRE(ledger_write(&ledger, "written.json", &err) == 0);
    REQUIRE(command("gate --records written.json -- true") >= 0);
}
