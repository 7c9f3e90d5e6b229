/* All that `explain` and `doctor` do with a log's bytes, which may be compressed or UTF-16. */
#include "support/fuzz.h"

#include "base/file.h"
#include "base/stream.h"
#include "diagnose/explain.h"
#include "diagnose/rules.h"

#include <fcntl.h>
#include <string.h>

void fuzz(struct input *input)
{
    struct findings findings = {.arena = input->arena, .catalog = lasting_catalog()};
    struct error err;
    struct signs *signs = signs_load(input->arena, findings.catalog, &err);
    struct log_reader *reader = log_reader_new(input->arena, signs, 0);

    write_file("log", input->whole.bytes, input->whole.size);
    cleanup_fd int fd = open("log", O_RDONLY | O_CLOEXEC);
    stream_text(fd, log_reader_feed, reader, &err);
    diagnose_log(signs, log_reader_sightings(reader), &(struct log_context){0}, &findings);
    for (size_t i = 0; i < findings.count; i++)
        for (size_t j = 0; j < findings.items[i]->evidence.count; j++)
            REQUIRE(!strpbrk(findings.items[i]->evidence.items[j], "\033\r\n"));
    diagnose_kernel_log(input->whole.bytes, &findings);
    read_failure(input->arena, input->whole.bytes);
}
