/* What ms-swift's output, and the search for its checkpoint, say about a run. */
#pragma once

#include "diagnose/facts.h"
#include "diagnose/findings.h"

/* The size that a recipe must log. Unknown for any other job, and where Ray starts the ranks. */
struct number training_world_size(const struct facts *facts);
void check_world_size(const struct facts *facts, struct findings *out);

/* The checkpoint and the loss. It finds no error, and may be asked while the workload runs. */
void check_training(const struct facts *facts, struct findings *out);
/* For a dry run of --resume, which cannot look for the checkpoint. */
void foresee_resuming(const struct facts *facts, struct findings *out);

/* Whether the recipe asks for checkpoints without the optimizer's state. */
bool recipe_drops_optimizer(const struct recipe *recipe);
/* Whether its options alone show that it continues from a checkpoint of its own choice. */
bool recipe_resumes_itself(const struct recipe *recipe);
/* After check_training(), of a workload that exited with 0: a recipe whose loss never came back has failed. */
void judge_training(const struct facts *facts, struct findings *out);
