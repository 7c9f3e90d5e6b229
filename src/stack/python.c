#include "stack/python.h"

#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/process.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { ANSWER_TIMEOUT_MS = 30000, LONGEST_ANSWER = MIB };

static const char *interpreter_in(struct arena *arena, const char *environment)
{
    static const char *const names[] = {"bin/python", "bin/python3"};

    for (size_t i = 0; environment && i < COUNT_OF(names); i++) {
        const char *path = path_absolute(arena, path_join(arena, environment, names[i]));
        if (file_is_program(path))
            return path;
    }
    return NULL;
}

int python_choose(struct arena *arena, const char *choice, const struct strings *env, struct python *python,
                  struct error *err)
{
    const char *named = choice ? choice : env_get_filled(env, "ROCREADY_PYTHON");
    const char *here = path_absolute(arena, ".");
    const char *usual[] = {env_get_filled(env, "VIRTUAL_ENV"), env_get_filled(env, "CONDA_PREFIX"), ".venv"};

    if (named) {
        python->program = text_or(interpreter_in(arena, named), process_find(arena, named, env, here));
        if (!python->program)
            return fail(err, "%s (from %s) is neither an interpreter nor a virtual environment", named,
                        choice ? "--python" : "ROCREADY_PYTHON");
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(usual) && !python->program; i++)
        python->program = interpreter_in(arena, usual[i]);
    if (!python->program)
        python->program = process_find(arena, "python3", env, here);
    return python->program ? 0 : fail(err, "there is no active environment, no ./.venv and no python3 on PATH");
}

/* An editable install's hook is a module with a line such as: MAPPING = {'torch': '/src/pytorch/torch'} */
static void read_editable_hook(struct arena *arena, const char *site, const char *hook, struct python *python)
{
    const char *name = text_after(hook, "import __editable__");
    const char *module =
        name ? arena_printf(arena, "%s/__editable__%.*s.py", site, (int)strcspn(name, "; "), name) : NULL;
    const char *text = module ? file_text(arena, module) : NULL;
    const char *mapping = text ? strstr(text, "\nMAPPING") : NULL;
    struct strings pieces =
        text_split(arena, mapping ? arena_copy(arena, mapping, strcspn(mapping + 1, "\n")) : NULL, '\'');

    for (size_t i = 1; i + 2 < pieces.count; i += 4)
        env_set(arena, &python->editable, pieces.items[i], pieces.items[i + 2]);
}

static void read_pth_file(struct arena *arena, const char *site, const char *name, struct python *python)
{
    struct strings lines = text_split(arena, file_text(arena, path_join(arena, site, name)), '\n');

    for (size_t i = 0; i < lines.count; i++) {
        const char *line = text_trim(arena, lines.items[i]);

        if (text_starts(line, "import ") || text_starts(line, "import\t")) {
            strings_add(arena, &python->hooks, line);
            read_editable_hook(arena, site, line, python);
        } else if (*line && *line != '#') {
            strings_add(arena, &python->path, path_join(arena, site, line));
        }
    }
}

static void add_site(struct arena *arena, const char *site, struct python *python)
{
    struct strings names = folder_list(arena, site);

    if (names.count == 0 || strings_contain(&python->path, site))
        return;
    strings_add(arena, &python->path, site);
    for (size_t i = 0; i < names.count; i++)
        if (text_ends(names.items[i], ".pth"))
            read_pth_file(arena, site, names.items[i], python);
}

static void add_sites_under(struct arena *arena, const char *prefix, struct python *python)
{
    /* Fedora's /usr/local and lib64, Debian's dist-packages, and everyone's site-packages, in their order. */
    static const char *const layouts[][2] = {
        {"local/lib64", "site-packages"}, {"local/lib", "site-packages"}, {"local/lib", "dist-packages"},
        {"lib64", "site-packages"},       {"lib", "site-packages"},
    };

    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        const char *library = path_join(arena, prefix, layouts[i][0]);

        /* In a virtual environment lib64 is only a link to lib. */
        if (!text_ends(library, "64") || file_is_real_folder(library))
            add_site(arena, arena_printf(arena, "%s/python%s/%s", library, python->version, layouts[i][1]), python);
    }
    add_site(arena, path_join(arena, prefix, "lib/python3/dist-packages"), python);
}

static void add_user_site(struct arena *arena, const struct strings *env, struct python *python)
{
    const char *home = env_get_filled(env, "HOME");
    const char *base = text_or(env_get_filled(env, "PYTHONUSERBASE"), home ? path_join(arena, home, ".local") : NULL);

    if (base && !env_get_filled(env, "PYTHONNOUSERSITE"))
        add_site(arena, arena_printf(arena, "%s/lib/python%s/site-packages", base, python->version), python);
}

static bool is_binary(const char *path)
{
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    char magic[4];

    return fd >= 0 && read(fd, magic, sizeof magic) == sizeof magic && memcmp(magic, "\177ELF", sizeof magic) == 0;
}

/* The version that pyenv would choose: its variable's, the nearest folder's, or its own default. */
static const char *pyenv_version(struct arena *arena, const char *root, const struct strings *env, const char *folder)
{
    const char *text = env_get_filled(env, "PYENV_VERSION");

    for (folder = text_or(env_get_filled(env, "PYENV_DIR"), folder); !text && folder;) {
        text = file_text(arena, path_join(arena, folder, ".python-version"));
        folder = *folder == '/' && folder[1] ? path_parent(arena, folder) : NULL;
    }
    text = text_or(text, text_or(file_text(arena, path_join(arena, root, "version")), ""));
    return arena_copy(arena, text, strcspn(text, ": \r\n"));
}

/* What one of pyenv's shims would start, if the version is named in full; else the program itself. */
static const char *behind_shim(struct arena *arena, const char *program, const struct strings *env, const char *folder)
{
    const char *shims = path_parent(arena, program);
    const char *root = path_parent(arena, shims);

    if (!text_ends(shims, "/shims") || !file_is_folder(path_join(arena, root, "versions")))
        return program;

    const char *real =
        arena_printf(arena, "%s/versions/%s/bin/%s", root, pyenv_version(arena, root, env, folder), path_name(program));
    return file_is_program(real) ? real : program;
}

/* False, with nothing filled in, unless this is PREFIX/bin/python3.N with its library under PREFIX. */
static bool read_installation(struct arena *arena, const struct strings *env, const char *folder, struct python *python)
{
    const char *program = behind_shim(arena, python->program, env, folder);
    const char *real = path_real(arena, program);
    const char *version = real ? text_after(path_name(real), "python") : NULL;

    if (!version || !is_binary(real) || env_get_filled(env, "PYTHONHOME"))
        return false;

    const char *prefix = path_parent(arena, path_parent(arena, real));
    if (!file_exists(arena_printf(arena, "%s/lib/python%s/os.py", prefix, version)) &&
        !file_exists(arena_printf(arena, "%s/lib64/python%s/os.py", prefix, version)))
        return false;
    python->version = version;

    struct strings extra = text_split(arena, env_get_filled(env, "PYTHONPATH"), ':');
    for (size_t i = 0; i < extra.count; i++)
        strings_add(arena, &python->path, path_join(arena, folder, extra.items[i]));

    const char *venv = path_parent(arena, path_parent(arena, program));
    const char *settings = file_text(arena, path_join(arena, venv, "pyvenv.cfg"));
    const char *shares_system = text_field(arena, settings, "include-system-site-packages", '=');
    if (settings)
        add_sites_under(arena, venv, python);
    if (!shares_system || strcasecmp(shares_system, "true") == 0) {
        add_user_site(arena, env, python);
        add_sites_under(arena, prefix, python);
    }
    return true;
}

static int ask_interpreter(struct arena *arena, const struct strings *env, const char *folder, struct python *python,
                           struct error *err)
{
    /* The first entry of sys.path is the current folder, whose json.py is not the one wanted. */
    static const char question[] = "import sys; sys.path[:1] = [p for p in sys.path[:1] if p]; import json;"
                                   "print('\\n' + json.dumps({'version': '%d.%d' % sys.version_info[:2],"
                                   "'path': sys.path}), end='')";
    const char *argv[] = {python->program, "-c", question, NULL};
    const struct command command = {{argv, COUNT_OF(argv) - 1}, env, folder};
    cleanup_buffer struct buffer output = {.limit = LONGEST_ANSWER};

    if (process_capture(&command, ANSWER_TIMEOUT_MS, &output, err) < 0)
        return -1;

    const char *last_line = output.data ? strrchr(output.data, '\n') : NULL;
    json_auto_t *answer = last_line ? json_loads(last_line, 0, NULL) : NULL;
    struct strings path = json_to_strings(arena, json_object_get(answer, "path"));

    python->version = json_copy_text_at(arena, answer, "version");
    if (!python->version)
        return fail(err, "%s does not answer as Python does", python->program);
    for (size_t i = 0; i < path.count; i++) {
        const char *entry = path_join(arena, folder, path.items[i]);

        if (text_ends(entry, "-packages"))
            add_site(arena, entry, python);
        else
            strings_add(arena, &python->path, entry);
    }
    return 0;
}

int python_read(struct arena *arena, const struct strings *env, const char *folder, struct python *python,
                struct error *err)
{
    return read_installation(arena, env, folder, python) ? 0 : ask_interpreter(arena, env, folder, python, err);
}

bool python_read_layout(struct arena *arena, const char *choice, struct python *python)
{
    const char *path = path_absolute(arena, choice);
    const char *venv = file_is_folder(path) ? path : path_parent(arena, path_parent(arena, path));
    struct strings names = folder_list(arena, path_join(arena, venv, "lib"));

    if (venv != path && !file_exists(path_join(arena, venv, "pyvenv.cfg")))
        return false;
    for (size_t i = 0; i < names.count && !python_find_package(arena, python, "torch"); i++) {
        if (!text_starts(names.items[i], "python3."))
            continue;
        *python = (struct python){.program = path_join(arena, venv, "bin/python"),
                                  .version = text_after(names.items[i], "python")};
        add_sites_under(arena, venv, python);
    }
    return python->path.count > 0;
}

const char *python_find_package(struct arena *arena, const struct python *python, const char *name)
{
    for (size_t i = 0; i < python->path.count; i++) {
        const char *package = path_join(arena, python->path.items[i], name);

        /* A folder without __init__.py, as an uninstall can leave, loses to a package further along. */
        if (file_exists(path_join(arena, package, "__init__.py")))
            return package;
    }
    return env_get(&python->editable, name);
}

bool python_may_hide_package(const struct python *python, const char *name)
{
    for (size_t i = 0; i < python->hooks.count; i++) {
        const char *hook = python->hooks.items[i];

        if (strstr(hook, name) || strstr(hook, "sys.path") || strstr(hook, "addsitedir"))
            return true;
    }
    return false;
}
