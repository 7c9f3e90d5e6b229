/* The files of this machine that a recipe's options name. The arena owns everything. */
#pragma once

#include "job/recipe.h"

/* More would make every command slow, and could not travel. */
#define RECIPE_FILES_MAX_MIB 32

enum recipe_file_state { FILE_BELONGS, FILE_MISSING, FILE_TOO_LARGE, FILE_ABSOLUTE };

struct recipe_file {
    const struct recipe_option *option;
    const char *typed;
    const char *name; /* relative to the job's folder, if it belongs to the job */
    enum recipe_file_state state;
};

struct recipe_files {
    struct recipe_file *items;
    size_t count;
};

struct recipe_files recipe_files(struct arena *arena, const struct job *job);
