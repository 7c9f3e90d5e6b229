/* Each is defined in the file of its name. */
#pragma once

#include "cli/cli.h"

extern const struct cli_command command_run;
extern const struct cli_command command_verify;
extern const struct cli_command command_bench;
extern const struct cli_command command_init;
extern const struct cli_command command_status;
extern const struct cli_command command_logs;
extern const struct cli_command command_stop;
extern const struct cli_command command_fetch;
extern const struct cli_command command_rm;
extern const struct cli_command command_records;
extern const struct cli_command command_diff;
extern const struct cli_command command_qualify;
extern const struct cli_command command_gate;
extern const struct cli_command command_inspect;
extern const struct cli_command command_gpus;
extern const struct cli_command command_topo;
extern const struct cli_command command_top;
extern const struct cli_command command_doctor;
extern const struct cli_command command_explain;
extern const struct cli_command command_exporter;
extern const struct cli_command command_snapshot;
extern const struct cli_command command_install;
extern const struct cli_command command_image;
extern const struct cli_command command_shell;
extern const struct cli_command command_completion;

/* The names that `init` takes. */
struct strings init_templates(struct arena *arena);
/* What `gpus` prints, which is also what `top --json` does. */
int show_gpus(const struct cli *cli, struct error *err);
