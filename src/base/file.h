/* Whole files and folders. Every descriptor opened here is closed on exec. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"

#include <sys/types.h>

#define cleanup_fd CLEANUP(fd_close)

/* Closes the descriptor unless it is -1, and makes it -1. Keeps errno. */
void fd_close(int *fd);
/* Reads to the end. Returns -1 with errno set; EFBIG means that the buffer's limit was passed. */
int fd_read_all(int fd, struct buffer *into);
/* Returns how much was written; if that is not all, errno says why. */
size_t fd_write_all(int fd, const void *bytes, size_t size);
/* Whether it is a pipe or a file, not a terminal, /dev/null or the like. */
bool fd_has_input(int fd);
/* The names in an open folder, sorted. Closes the descriptor. */
struct strings fd_list(struct arena *arena, int fd);
/* The same, in no order. */
struct strings fd_names(struct arena *arena, int fd);

bool file_exists(const char *path);
bool file_is_regular(const char *path);
bool file_is_folder(const char *path);
/* Not just a link to one. */
bool file_is_real_folder(const char *path);
bool file_is_program(const char *path);
/* -1 if it does not exist. */
off_t file_size(const char *path);

int file_read(const char *path, struct buffer *into, struct error *err);
/* The file's text, or NULL if it cannot be read or is over 1 MiB. */
char *file_text(struct arena *arena, const char *path);
/* Never replaces a file, and leaves no partial one. */
int file_create(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err);

/* A reader sees the old file or the whole new one, never a part. */
int file_replace(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err);

/* Sorted names; none if the folder cannot be read. */
struct strings folder_list(struct arena *arena, const char *path);
/* The paths that a pattern of wildcards finds, sorted. */
struct strings paths_matching(struct arena *arena, const char *pattern);
/* Like mkdir -p. */
int folder_create(const char *path, mode_t mode, struct error *err);
/* Like rm -rf: links are not followed, and what is already gone is no error. */
int folder_remove(const char *path, struct error *err);

struct copy_totals {
    long long files;
    long long bytes;
};

/* Copies what `from` holds into `to`, links as links. A file is replaced only by a complete copy. */
int folder_copy(const char *from, const char *to, struct copy_totals *totals, struct error *err);
