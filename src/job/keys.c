#include "job/keys.h"

#include "base/json.h"
#include "job/recipe.h"

#define AT(member) offsetof(struct job, member)

#define DECLARE_KEYS(name, title) extern const struct key name##_keys[];
#define CHOICE(name, title) #name,
#define SECTION(name, title) {#name, KEY_SECTION, AT(name), .group = name##_keys, .about = "Settings for " title "."},

EACH_PLATFORM(DECLARE_KEYS)

static const char *const platforms[] = {"local", EACH_PLATFORM(CHOICE) NULL};

static const char *const bindings[] = {"numa", "none", NULL};

static const struct key registry_keys[] = {
    {"username", KEY_TEXT, AT(registry.username), .about = "Who logs in to the registry."},
    {"password_env", KEY_VARIABLE, AT(registry.password_env), .about = "The variable that holds the password."},
    {"pull_secret", KEY_TEXT, AT(registry.pull_secret), .about = "A Kubernetes Secret that holds the login."},
    {0},
};

static const struct key resource_keys[] = {
    {"cpu", KEY_CORES, AT(resources.cpu), .about = "Processor cores."},
    {"memory", KEY_SIZE, AT(resources.memory), .about = "Host memory."},
    {"shm", KEY_SIZE, AT(resources.shm), .about = "The size of /dev/shm."},
    {"storage", KEY_SIZE, AT(resources.storage), .about = "Scratch disk."},
    {0},
};

static const struct key service_keys[] = {
    {"ready", KEY_TEXT, AT(service.ready), .about = "An http, https or tcp address that answers once it is ready."},
    {"ready_timeout", KEY_DURATION, AT(service.ready_timeout), .about = "How long it may take to become ready."},
    {"check", KEY_WORDS, AT(service.check), .about = "A program that makes one request, and exits 0 if all is well."},
    {"warmup", KEY_COUNT, AT(service.warmup), .maximum = 100000,
     .about = "How many checks come before the timed ones."},
    {"concurrency", KEY_COUNT, AT(service.concurrency), .minimum = 1, .maximum = 512,
     .about = "How many checks run at once."},
    {"duration", KEY_DURATION, AT(service.duration), .about = "For how long checks are started."},
    {"request_timeout", KEY_DURATION, AT(service.request_timeout), .about = "How long one check may take."},
    {0},
};

const struct key job_keys[] = {
    {"name", KEY_NAME, AT(name), .about = "What to call the run."},
    {"script", KEY_TEXT, AT(script), .fingerprinted = true, .about = "A Python file to run under torchrun."},
    {"command", KEY_WORDS, AT(command), .fingerprinted = true, .about = "A program and its arguments, run as given."},
    {"args", KEY_WORDS, AT(args), .fingerprinted = true, .about = "Arguments for the script or command."},
    {"files", KEY_TEXTS, AT(files), .about = "The files and folders that belong to the job."},
    {"requirements", KEY_TEXT, AT(requirements), .fingerprinted = true, .about = "A pip requirements file."},
    {"outputs", KEY_TEXT, AT(outputs), .about = "Where $ROCREADY_OUTPUT points. It outlives the run."},
    {"mounts", KEY_MOUNTS, AT(mounts), .about = "Paths in the container, each with its host path or pvc:NAME."},
    {"image", KEY_TEXT, AT(image), .fingerprinted = true, .about = "The container image."},
    {"registry", KEY_GROUP, .group = registry_keys, .about = "The login for a private image."},
    {"nodes", KEY_COUNT, AT(nodes), .fingerprinted = true, .minimum = 1, .maximum = 4096,
     .about = "How many machines."},
    {"gpus", KEY_COUNT, AT(gpus), .fingerprinted = true, .minimum = 1, .maximum = 256,
     .about = "GPUs on each node; with --cpu, processes."},
    {"gpu_model", KEY_TEXT, AT(gpu_model), .about = "The GPU that the job must run on, such as MI300X."},
    {"gpu_memory", KEY_SIZE, AT(gpu_memory), .about = "The most memory that a recipe may count on in each GPU."},
    {"features", KEY_TEXTS, AT(features), .fingerprinted = true, .about = "What must work on the GPUs."},
    {"resources", KEY_GROUP, .group = resource_keys, .fingerprinted = true, .about = "What each node needs."},
    {"env", KEY_ENV, AT(env), .fingerprinted = true, .about = "Variables for the workload."},
    {"secrets", KEY_VARIABLES, AT(secrets), .fingerprinted = true,
     .about = "Variables taken from your environment at launch, and never stored or shown."},
    {"timeout", KEY_DURATION, AT(timeout), .about = "How long the workload may run, over all attempts."},
    {"stall_timeout", KEY_DURATION, AT(stall_timeout), .about = "How long the whole job may print nothing."},
    {"check_timeout", KEY_DURATION, AT(check_timeout), .about = "How long one step of the GPU checks may take."},
    {"join_timeout", KEY_DURATION, AT(join_timeout), .about = "How long nodes wait for each other."},
    {"stop_timeout", KEY_DURATION, AT(stop_timeout), .about = "The time between SIGTERM and SIGKILL."},
    {"retries", KEY_COUNT, AT(retries), .maximum = 100, .about = "How often a failed workload starts again."},
    {"binding", KEY_CHOICE, AT(binding), .choices = bindings,
     .about = "Whether each rank is bound to the CPUs of its GPU's NUMA node."},
    {"application", KEY_SECTION, AT(application), .fingerprinted = true,
     .about = "Free-form facts to record, such as the model and precision."},
    {"platform", KEY_CHOICE, AT(platform), .choices = platforms, .about = "The default for --on."},
    EACH_PLATFORM(SECTION) /* each platform's own */
    {"swift", KEY_SECTION, AT(swift), .group = swift_keys, .fingerprinted = true, .about = "An ms-swift recipe."},
    {"service", KEY_GROUP, .group = service_keys, .fingerprinted = true,
     .about = "How to test a workload that is a server."},
    {0},
};

const struct key *key_find(const struct key *keys, const char *name)
{
    for (; keys->name; keys++)
        if (text_equal(keys->name, name))
            return keys;
    return NULL;
}

static json_t *write_group(const struct key *keys, const struct job *job, bool only_fingerprinted);

static json_t *write_number(enum key_type type, struct number number)
{
    if (!number.known)
        return NULL;
    if (type == KEY_CORES || type == KEY_DURATION)
        return json_real((double)number.value / 1000);
    return json_from_number(number);
}

/* NULL if the key is not set. */
static json_t *write_value(const struct key *key, const struct job *job)
{
    const void *field = (const char *)job + key->offset;
    const char *const *text = field;
    const struct strings *list = field;
    const struct node *const *section = field;

    switch (key->type) {
    case KEY_TEXT:
    case KEY_NAME:
    case KEY_VARIABLE:
    case KEY_CHOICE:
        return *text ? json_from_text(*text) : NULL;
    case KEY_COUNT:
    case KEY_CORES:
    case KEY_SIZE:
    case KEY_DURATION:
        return write_number(key->type, *(const struct number *)field);
    case KEY_MONEY:
        return json_from_money(*(const struct number *)field);
    case KEY_WORDS:
    case KEY_SOME:
    case KEY_TEXTS:
    case KEY_VARIABLES:
        return json_from_strings(list);
    case KEY_ENV:
    case KEY_MOUNTS:
    case KEY_LABELS:
        return json_from_env(list);
    case KEY_FLAG:
        return json_boolean(*(const bool *)field);
    case KEY_GROUP:
        return write_group(key->group, job, false);
    case KEY_ITEMS:
    case KEY_SECTION:
        return *section ? node_to_json(*section) : NULL;
    }
    return NULL;
}

static json_t *write_group(const struct key *keys, const struct job *job, bool only_fingerprinted)
{
    json_t *object = must_have(json_object());

    for (const struct key *key = keys; key->name; key++) {
        json_auto_t *value = key->fingerprinted || !only_fingerprinted ? write_value(key, job) : NULL;

        if (json_is_string(value) || json_is_number(value) || json_array_size(value) || json_object_size(value))
            json_put(object, key->name, json_incref(value));
    }
    return object;
}

json_t *keys_write(const struct job *job, bool only_fingerprinted)
{
    return write_group(job_keys, job, only_fingerprinted);
}
