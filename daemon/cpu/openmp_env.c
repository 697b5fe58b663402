#include "cpu/openmp_env.h"

#include "base/log.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static bool openmp_is_configured(void) {
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, "OMP_", 4) == 0 || strncmp(*entry, "GOMP_", 5) == 0) {
            return true;
        }
    }
    return false;
}

void openmp_env_apply(char **argv) {
    // With no interpreter base, the loader was run by hand and is what /proc/self/exe names.
    if (openmp_is_configured() || getauxval(AT_BASE) == 0) {
        return;
    }
    // By its resolved path, or the process would be named "exe".
    char path[PATH_MAX];
    if (realpath("/proc/self/exe", path) && setenv("GOMP_SPINCOUNT", "10000", 1) == 0) {
        execv(path, argv);
    }
    LOG_WARNING("cannot restart with GOMP_SPINCOUNT set (%s); idle threads will spin for longer",
                strerror(errno));
}
