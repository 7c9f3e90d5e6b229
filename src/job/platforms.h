/*
 * The platforms besides this machine. For each NAME, src/job/NAME.c defines NAME_keys, which is its section of the job
 * file, and src/platform/NAME/ defines NAME_platform. Every other list of them is made from this one.
 */
#pragma once

/* clang-format off */
#define EACH_PLATFORM(with)            \
    with(docker, "Docker and Podman")  \
    with(kubeflow, "Kubeflow Trainer") \
    with(polyaxon, "Polyaxon")         \
    with(salad, "SaladCloud")          \
    with(slurm, "Slurm")
/* clang-format on */
