#include "cli/units.h"

#include "cli/console.h"

#include <math.h>

const char *time_text(Arena *arena, double microseconds) {
    double size = fabs(microseconds);
    if (size < 1e3) {
        return FORMAT(arena, "%.*f us", size < 100 && size != floor(size), microseconds);
    }
    return size < 1e6 ? FORMAT(arena, "%.2f ms", microseconds / 1e3)
                      : FORMAT(arena, "%.2f s", microseconds / 1e6);
}

const char *share_text(Arena *arena, double share) {
    return FORMAT(arena, "%.1f%%", share * 100);
}
