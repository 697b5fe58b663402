#include "base/spelling.h"

#include "base/checked.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_COMPARED = 128 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static int edit_distance(const char *a, const char *b) {
    int a_length = (int)strnlen(a, LONGEST_COMPARED);
    int b_length = (int)strnlen(b, LONGEST_COMPARED);
    int64_t rows[3][LONGEST_COMPARED + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        int64_t *row = rows[i % 3];
        const int64_t *above = rows[(i + 2) % 3];
        const int64_t *two_above = rows[(i + 1) % 3];
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }
            row[j] = min_i64(min_i64(above[j], row[j - 1]) + 1,
                             above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1])) {
                row[j] = min_i64(row[j], two_above[j - 2] + 1);
            }
        }
    }
    return (int)rows[a_length % 3][b_length];
}

void spelling_offer(Spelling *spelling, const char *candidate) {
    int distance = edit_distance(spelling->typed, candidate);
    // A dropped letter is the commonest slip: "ops_of" means "ops_off", not "ops_on".
    if (!spelling->nearest || distance < spelling->distance ||
        (distance == spelling->distance && strlen(candidate) == strlen(spelling->typed) + 1)) {
        spelling->nearest = candidate;
        spelling->distance = distance;
    }
}
