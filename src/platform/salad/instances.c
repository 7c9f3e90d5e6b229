/* Which machine a group's instance is on: waiting for one, moving it, and seeing it go. */
#include "platform/salad/life.h"

#include "base/clock.h"
#include "base/json.h"
#include "platform/salad/pace.h"

#include <string.h>
#include <sys/param.h>

enum { MOST_ALLOCATIONS = 100, LONGEST_ID = 64, REALLOCATION_POLLS = 12, EMPTY_LOOKS = 2, LOOKS_BETWEEN_GROUPS = 4 };

static const struct salad_step step_reallocate;

/* Ids go into paths, notes and the record. */
const char *salad_id_at(const json_t *object, const char *key)
{
    const char *id = text_or(json_text_at(object, key), "");
    size_t size = strspn(id, "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_");

    return size && size <= LONGEST_ID && !id[size] ? id : NULL;
}

static void record_allocation(struct submission *life, const char *machine, const char *instance, const char *use)
{
    json_t *allocations = json_object_get(life->launch->deployment, "allocations");

    json_array_append_new(allocations, json_pack("{si ss ss? ss}", "attempt", life->attempt.number, "machine", machine,
                                                 "instance", instance, "use", use));
    /* The last is the one that the verdict is of. */
    if (json_array_size(allocations) > MOST_ALLOCATIONS)
        json_array_remove(allocations, MOST_ALLOCATIONS / 2);
    life_save(life);
}

/* It may have been running ever since it was last seen not to be. */
static void set_billing(struct submission *life, bool billing)
{
    life_meter(life);
    if (billing && !life->billing)
        life->billed_ms += clock_ms() - life->looked_at;
    life->billing = billing;
}

/* The evidence of two machines must never be mixed, so one is chosen, and its end is the attempt's. */
void life_choose_machine(struct submission *life, const char *machine, const char *instance)
{
    json_t *reallocation = json_object_get(life->launch->deployment, "reallocation");

    life->machine = arena_strdup(life->arena, machine);
    life->running_at = life->heard_at = clock_ms();
    life->absences = 0;
    set_billing(life, true);
    json_put(life->launch->deployment, "machines", json_pack("[s]", machine));
    if (json_is_object(reallocation))
        json_put_text(reallocation, "to", machine);
    record_allocation(life, machine, instance, "judged");
    observer_note(&life->observer, "running on machine %s", machine);
}

bool life_is_due(const struct submission *life, int64_t last)
{
    return clock_ms() - last >= MAX(life->account->settings.poll_interval.value, 3 * pace_quickest(life->account));
}

static struct salad_call call_instances(struct submission *life, struct arena *arena)
{
    return life_call(life, arena, "GET", "/instances", "instances");
}

/* One that has been reallocated may still be listed for a while. */
static bool has_machine(const struct submission *life, const json_t *instance)
{
    const char *state = json_text_at(instance, "state");
    const char *machine = salad_id_at(instance, "machine_id");
    bool leaving = text_equal(salad_id_at(instance, "id"), life->instance) &&
                   text_equal(machine, life->instance_machine) && life->reallocated_at &&
                   clock_ms() - life->reallocated_at < REALLOCATION_POLLS * life->account->settings.poll_interval.value;

    return machine && salad_id_at(instance, "id") && !leaving && !text_equal(state, "allocating") &&
           !text_equal(state, "stopping");
}

/* A container that cannot start may never be seen running: only its events tell. */
static void wait_on(struct submission *life, enum stage stage, bool listed)
{
    bool changed = stage != life->stage;

    if (!starting_wait(life, stage))
        return;
    if (changed && stage == STAGE_DOWNLOADING)
        observer_note(&life->observer, "a machine is fetching the image, which is free");
    if (life_is_due(life, life->read_at))
        life_poll(life, &step_logs, changed);
    else
        life_poll(life, !listed && ++life->empty_looks % LOOKS_BETWEEN_GROUPS == 0 ? &step_group : &step_instances,
                  changed);
}

static void await_machine(struct submission *life, const json_t *instances)
{
    const json_t *instance = NULL;

    for (size_t i = 0; i < json_array_size(instances) && !instance; i++)
        if (has_machine(life, json_array_get(instances, i)))
            instance = json_array_get(instances, i);

    const char *machine = salad_id_at(instance, "machine_id");
    bool running = text_equal(json_text_at(instance, "state"), "running");
    if (instance && (strings_contain(&life->unwanted, machine) || (running && life->must_reallocate))) {
        life->instance = arena_strdup(life->arena, salad_id_at(instance, "id"));
        life->instance_machine = arena_strdup(life->arena, machine);
        life->reallocated_at = 0;
        if (starting_wait(life, strings_contain(&life->unwanted, machine) ? STAGE_ALLOCATING : STAGE_DOWNLOADING))
            life_next(life, &step_reallocate, 0);
    } else if (running) {
        life->absence_tells = true;
        life_choose_machine(life, machine, salad_id_at(instance, "id"));
        life_poll(life, &step_logs, true);
    } else {
        wait_on(life, instance ? STAGE_DOWNLOADING : STAGE_ALLOCATING, json_array_size(instances));
    }
}

static void check_machine(struct submission *life, const json_t *instances)
{
    for (size_t i = 0; i < json_array_size(instances); i++) {
        const json_t *instance = json_array_get(instances, i);
        const char *machine = salad_id_at(instance, "machine_id");

        life->absence_tells |= machine && has_machine(life, instance) && !strings_contain(&life->unwanted, machine);
        if (text_equal(machine, life->machine)) {
            life->absences = 0;
            life_next(life, &step_logs, life->account->companions > 1 ? life->idle_pause : 0);
            return;
        }
    }
    /* Its successor would run the job again, so there is no waiting for the log's last word. */
    if (!life->absence_tells || json_array_size(instances) || ++life->absences >= EMPTY_LOOKS)
        life_next(life, &step_group, 0);
    else
        life_poll(life, &step_instances, true);
}

static void on_instances(struct submission *life, UNUSED struct arena *arena, const struct salad_reply *reply)
{
    const json_t *instances = json_object_get(reply->json, "instances");
    bool running = false;

    /* Whatever ails this call, the log may show that the job has ended. */
    if (reply->outcome != SALAD_DONE && reply->outcome != SALAD_ABSENT) {
        bool waiting = !life->machine && !life->failures; /* an outage is no lack of capacity */

        if (reply->status != 429 && (!waiting || starting_wait(life, MAX(life->stage, STAGE_ALLOCATING))))
            life_poll(life, &step_logs, false);
        return;
    }
    for (size_t i = 0; i < json_array_size(instances); i++)
        running |= text_equal(json_text_at(json_array_get(instances, i), "state"), "running");
    set_billing(life, running || life->machine);
    life->looked_at = clock_ms();
    (life->machine ? check_machine : await_machine)(life, instances);
}

static struct salad_call call_reallocate(struct submission *life, struct arena *arena)
{
    return life_call(life, arena, "POST", arena_printf(arena, "/instances/%s/reallocate", life->instance), NULL);
}

static void on_reallocate(struct submission *life, UNUSED struct arena *arena, const struct salad_reply *reply)
{
    const char *machine = life->instance_machine;
    bool avoided = strings_contain(&life->unwanted, machine);

    if (reply->outcome == SALAD_REFUSED)
        leaving_begin(life, &(struct incident){"salad-refused", "SaladCloud refused to reallocate the instance",
                                               .detail = reply->problem});
    /* It went by itself, or by a request whose answer was lost. Neither is known to be our reallocation. */
    if (reply->outcome == SALAD_ABSENT)
        life_poll(life, &step_instances, true);
    if (reply->outcome != SALAD_DONE)
        return;

    life->reallocated_at = clock_ms();
    if (!avoided) {
        life->must_reallocate = false;
        memset(life->waited, 0, sizeof life->waited);
        strings_add(life->arena, &life->unwanted, machine);
        json_put(life->launch->deployment, "reallocation", json_pack("{ss sn}", "from", machine, "to"));
    }
    record_allocation(life, machine, life->instance, avoided ? "avoided" : "reallocated");
    observer_note(&life->observer, "reallocating the instance away from machine %s", machine);
    life_poll(life, &step_instances, true);
}

const struct salad_step step_instances = {call_instances, .answered = on_instances};
static const struct salad_step step_reallocate = {call_reallocate, .answered = on_reallocate};
