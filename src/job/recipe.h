/*
 * An ms-swift training run, however it was written: the `swift` section, a command line, or ms-swift's own YAML or
 * JSON. The job's arena owns everything.
 */
#pragma once

#include "job/keys.h"

enum recipe_trainer { TRAINER_SWIFT, TRAINER_MEGATRON };
enum recipe_task { TASK_SFT, TASK_PT, TASK_RLHF };

struct recipe_option {
    const char *name;      /* without its dashes, and with _ for - */
    struct strings values; /* as typed; a bare flag has none, and a mapping is one word of JSON */
    const char *file;      /* NULL on rocready's own command line */
    int line;              /* 0 if it is not known */
};

/* An option whose value has become one of the job's secrets. */
struct recipe_credential {
    const struct recipe_option *option;
    const char *variable;
};

struct recipe {
    enum recipe_trainer trainer;
    enum recipe_task task;
    struct recipe_option *options; /* each name once, as it was last given */
    size_t count;
    struct strings place;  /* what the user gave of NNODES, NPROC_PER_NODE, NODE_RANK, MASTER_ADDR and MASTER_PORT */
    const char *config;    /* ms-swift's own file, as the command names it; or NULL */
    bool partial;          /* that file is not here, or is Ray's, so an option that is absent may yet be set */
    struct strings env;    /* that file's ENV, which ms-swift sets where they are not set already */
    struct strings stray;  /* words that belong to no option */
    struct strings prefix; /* the variables that were written before the program */
    const char *unread;    /* why a command's file could not be read, though it is here; or NULL */
    struct recipe_option *in_file; /* the credentials in that file, even where the command has its own */
    size_t in_file_count;
    struct recipe_credential *credentials;
    size_t credential_count;
};

extern const struct key swift_keys[];

/* Fails, saying how to run it, if what was given as a job file is ms-swift's own. */
int recipe_refuse_as_job(struct arena *arena, const char *source, const struct node *top, struct error *err);
/* Sets `job->recipe` if the job has one. A `swift` section becomes the job's `command`, as do its `args`. */
int recipe_read(struct arena *arena, struct job *job, struct error *err);

/* Then takes secrets out of its options, and `nodes` and `gpus` from its variables where the job has no such key. */
int recipe_settle(struct arena *arena, struct job *job, const struct strings *shell, struct error *err);
/* A new reference: the command with its options by name, so that their order and spelling make no difference. */
json_t *recipe_to_json(const struct job *job);

/* Whether a word of the command starts an option. */
bool recipe_is_option(const char *word);
/* "megatron sft" */
const char *recipe_command_name(const struct recipe *recipe);

/* NULL if it was not given. */
const struct recipe_option *recipe_option(const struct recipe *recipe, const char *name);
/* "job.yaml:12", or "the command line". */
const char *recipe_place(struct arena *arena, const struct recipe_option *option);

/* Each of these gives `fallback` for an option that was not given. This one gives the first value. */
const char *recipe_text(const struct recipe *recipe, const char *name, const char *fallback);
/* Unknown if what was given is not a whole number, as Python reads one. */
struct number recipe_number(const struct recipe *recipe, const char *name, int64_t fallback);
/* NAN if what was given is not a number. */
double recipe_real(const struct recipe *recipe, const char *name, double fallback);
/* A bare flag is true, and --no_NAME is false. What is neither true nor false gives `fallback` too. */
bool recipe_flag(const struct recipe *recipe, const char *name, bool fallback);
/* Whether `value` is among the option's values. */
bool recipe_lists(const struct recipe *recipe, const char *name, const char *value);

/* Ray then starts the ranks, not torchrun. */
bool recipe_uses_ray(const struct recipe *recipe);
/* Models and data come from Hugging Face, not ModelScope. */
bool recipe_uses_hf(const struct job *job, const struct strings *shell);
/* Whether this value of NPROC_PER_NODE is one of torchrun's words for a rank on each GPU. */
bool recipe_asks_for_all(const char *ranks);
/*
 * A `swift` command that says nothing of ranks is one process, over whose GPUs ms-swift spreads the model. A job's
 * `gpus` ask for ranks, unless it has a device_map too.
 */
bool recipe_is_one_process(const struct job *job);
/* Where ms-swift puts a command's checkpoints; NULL if they go to its output_dir or to the job's outputs. */
const char *recipe_default_folder(struct arena *arena, const struct job *job);
/* Whether a container has ms-swift's image by default. A command with `requirements` brings its own ms-swift. */
bool recipe_wants_image(const struct job *job);
/* How many ranks it starts on a node with this many GPUs. NPROC_PER_NODE may ask for fewer. */
int recipe_ranks(const struct job *job, int gpus);
/* A variable that the job sets, in `env` or in its recipe's ENV; or NULL. */
const char *recipe_variable(const struct job *job, const char *name);
