/*
 * What travels to a machine that has none of this one's files: the probe, the attempt's plan and the job's files, as
 * one .tar.gz. A short Python program unpacks it into a new folder, and starts the probe there.
 */
#pragma once

#include "platform/launch.h"

#define PARCEL_MAX_MIB 48

struct parcel {
    const char *bytes; /* the arena's */
    size_t size;
};

/* The launch must have been settled by launch_elsewhere(). With no attempt, it has all the probe and no plan. */
int parcel_pack(struct arena *arena, const struct launch *launch, const struct attempt *attempt, struct parcel *parcel,
                struct error *err);
/* The probe and this plan alone, for nodes that see the job's files where they are. */
int parcel_pack_probe(struct arena *arena, const json_t *plan, struct parcel *parcel, struct error *err);
/* What a survey, which has no plan yet, adds to a parcel's size to learn whether it will fit. */
#define PARCEL_PLAN_ROOM (8 * KIB)

/* Most jobs are so small that they need not be packed to know it. False says nothing. */
bool parcel_surely_fits(const struct launch *launch, int64_t room);
/* If the job's parcel would be larger than `room`, adds this incident to the facts as code-too-large, with sizes. */
void parcel_check_fit(struct arena *arena, const struct launch *launch, int64_t room, struct incident incident,
                      struct facts *facts);

/* ROCREADY_PARCEL_0=…, and so on: the parcel in base64, at most `piece` characters in each. */
struct strings parcel_variables(struct arena *arena, const struct parcel *parcel, size_t piece);

/*
 * The container's command. It reads the parcel from `path`, or if that is NULL from those variables, which the
 * workload does not inherit. Each word is one line of under 1,000 characters, without $, {{ or {%.
 */
struct strings parcel_command(struct arena *arena, const struct launch *launch, const char *path);
