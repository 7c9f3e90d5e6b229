/* In place of libFuzzer: gives a fuzzer each file that is named, and each in a folder that is. */
#include "fuzz.h"

#include "base/file.h"
#include "base/path.h"

bool has_turn(UNUSED size_t turn, UNUSED size_t turns)
{
    return true;
}

int main(int argc, char **argv)
{
    cleanup_arena struct arena arena = {0};
    struct strings paths = {0};
    struct error err;

    for (int i = 1; i < argc; i++) {
        const char *path = path_absolute(&arena, argv[i]);
        struct strings names = file_is_folder(path) ? folder_list(&arena, path) : STRINGS(&arena, path);

        for (size_t j = 0; j < names.count; j++)
            strings_add(&arena, &paths, path_join(&arena, path, names.items[j]));
    }
    REQUIRE(paths.count);
    for (size_t i = 0; i < paths.count; i++) {
        cleanup_buffer struct buffer content = {.limit = MIB};

        fprintf(stderr, "%s\n", paths.items[i]);
        REQUIRE(file_read(paths.items[i], &content, &err) == 0);
        LLVMFuzzerTestOneInput((const uint8_t *)content.data, content.size);
        if (why_turned_away() && !text_starts(path_name(paths.items[i]), "bad-")) {
            fprintf(stderr, "it no longer gets to what it is meant to try: %s\n", why_turned_away());
            return 1;
        }
    }
    return 0;
}
