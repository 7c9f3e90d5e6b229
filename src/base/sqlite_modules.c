/*
 * A distribution's static SQLite registers full-text search, R-trees and its own statistics at every open. They are
 * 350 KB that nothing here uses, so the linker sends those calls here (--wrap), and leaves the modules out. With a
 * SQLite that has no such calls, this does nothing.
 */
#include "base/macros.h"

#include <sqlite3.h>

static int register_nothing(UNUSED sqlite3 *db)
{
    return SQLITE_OK;
}

/* cmake/libraries.cmake reads the names from these lines. */
#define LEAVE_OUT(name) \
    int without_##name(sqlite3 *db) __asm__("__wrap_" #name) __attribute__((alias("register_nothing")))
LEAVE_OUT(sqlite3Fts3Init);
LEAVE_OUT(sqlite3Fts5Init);
LEAVE_OUT(sqlite3RtreeInit);
LEAVE_OUT(sqlite3DbstatRegister);
LEAVE_OUT(sqlite3StmtVtabInit);
