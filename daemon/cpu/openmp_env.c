#include "cpu/openmp_env.h"

#include "base/log.h"
#include "base/self.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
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
    if (openmp_is_configured() || !self_is_executable()) {
        return;
    }
    if (setenv("GOMP_SPINCOUNT", "10000", 1) == 0) {
        self_execute(argv);
    }
    LOG_WARNING("cannot restart with GOMP_SPINCOUNT set (%s); idle threads will spin for longer",
                strerror(errno));
}
