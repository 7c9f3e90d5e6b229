/*
 * The rules about one node, which `doctor`, the preflight and a run's evidence share. node_rules.c puts them in order,
 * and gives each an empty list of findings.
 */
#pragma once

#include "diagnose/rules.h"

struct subject {
    const struct facts *facts;
    const struct node_facts *node;
    const struct machine *machine;
    const struct setup *setup; /* never NULL; what was not read is empty */
    bool has_job;              /* without one, the node is judged for any job that it could be given */
    bool several_ranks;
    bool several_nodes;
    const struct gpu **gpus; /* those that will be used */
    size_t gpu_count;
};

/* "AMD Radeon RX 7900 XTX at 0000:10:00.0" */
const char *gpu_label(struct arena *arena, const struct gpu *gpu);
const char *variable_of(const struct subject *subject, const char *name);
/* A number or size from data/health.tsv; 0 if it is not one. */
int64_t threshold(const struct findings *out, const char *name);
/* Says who can apply a fix to the host, where that is not the user here. */
const char *on_the_host(const struct findings *out, const char *fix);

/* doctor.c: all that was not checked is one note. */
void add_gap(struct findings *out, const char *what, const char *why);

/* machine_rules.c */
void check_hardware(const struct subject *subject, struct findings *out);
void check_devices_present(const struct subject *subject, struct findings *out);
void check_permissions(const struct subject *subject, struct findings *out);
void check_count(const struct subject *subject, struct findings *out);
void check_models(const struct subject *subject, struct findings *out);

/* driver_rules.c */
void check_driver(const struct subject *subject, struct findings *out);
void check_driver_release(const struct subject *subject, struct findings *out);
void check_kernel_log(const struct subject *subject, struct findings *out);

/* wsl_rules.c */
void check_dxg(const struct subject *subject, struct findings *out);
void check_wsl_runtime(const struct subject *subject, struct findings *out);

/* variable_rules.c */
void check_masks(const struct subject *subject, struct findings *out);
void check_uncounted_masks(const struct subject *subject, struct findings *out);
void check_override(const struct subject *subject, struct findings *out);
void check_integrated(const struct subject *subject, struct findings *out);
void check_harmful_settings(const struct subject *subject, struct findings *out);
/* The targets whose code the GPUs will be given. */
struct strings targets_in_use(struct arena *arena, const struct subject *subject);

/* software_rules.c */
void check_linkage(const struct subject *subject, struct findings *out);
void check_targets(const struct subject *subject, struct findings *out);
void check_packages(const struct subject *subject, struct findings *out);
void check_workbench(const struct subject *subject, struct findings *out);

/* host_rules.c */
void check_memory(const struct subject *subject, struct findings *out);
void check_iommu(const struct subject *subject, struct findings *out);
void check_numa_balancing(const struct subject *subject, struct findings *out);
void check_excess_rights(const struct subject *subject, struct findings *out);

/* health_rules.c */
void check_health(const struct subject *subject, struct findings *out);

/* network_rules.c */
void check_interfaces(const struct subject *subject, struct findings *out);
void check_rdma(const struct subject *subject, struct findings *out);
void check_rccl(const struct subject *subject, struct findings *out);
/* The compute firmware from which RCCL does without HSA_NO_SCRATCH_RECLAIM=1; 0 if it never asks on this target. */
int64_t scratch_firmware(const struct findings *out, const char *gfx);
/* Why it is known to ask, or NULL. */
const char *scratch_reason(const struct findings *out, const char *gfx, struct number firmware, const char *hip);
