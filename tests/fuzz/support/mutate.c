/*
 * Changing bytes at random seldom leaves JSON or YAML whole. So every other mutation takes one value, and puts an
 * awkward one in its place.
 */
#include "fuzz.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed);

static const char awkward[] =
    "null true 0 1 -1 2 3 64 100 2147483647 2147483648 -2147483648 4294967296 0.5 1e308 -1e308 "
    "1e-308 9223372036854775807 -9223372036854775808 18446744073709551615 [] {} [null] [[]] "
    "[{}] {\"\":{}} [0,0] [9223372036854775807,-9223372036854775808] \"\" \"-\" \"/\" \"0\" "
    "\"1e30\" \"9223372036854775807\" \"\\u001b[2J\" \"\\u0000\" \"\\n\" \"%s%n\" ";

bool has_turn(size_t turn, size_t turns)
{
    return current_input()->whole.size % turns == turn;
}

/* Brackets and quotes are followed to their ends. */
static size_t end_of_value(const uint8_t *bytes, size_t size, size_t at)
{
    int quoted = 0;

    for (int depth = 0; at < size; at++) {
        if (quoted && bytes[at] == '\\')
            at++;
        else if (bytes[at] == '"')
            quoted = !quoted;
        else if (!quoted && !depth && strchr(",]}\n", bytes[at]))
            return at;
        else if (!quoted)
            depth += (bytes[at] == '[' || bytes[at] == '{') - (bytes[at] == ']' || bytes[at] == '}');
    }
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    size_t start = 1 + (size_t)rand_r(&seed) % (size + 1);
    const char *value = awkward + (size_t)rand_r(&seed) % (sizeof awkward - 1);

    while (start < size && (!strchr(":[ \t\n", bytes[start - 1]) || bytes[start] == ' '))
        start++;
    while (value > awkward && value[-1] != ' ')
        value--;

    size_t length = strcspn(value, " ");
    size_t end = end_of_value(bytes, size, start);
    if (rand_r(&seed) % 2 || start >= size || size - (end - start) + length > room)
        return LLVMFuzzerMutate(bytes, size, room);
    memmove(bytes + start + length, bytes + end, size - end);
    memcpy(bytes + start, value, length);
    return size - (end - start) + length;
}
