#include "base/self.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

bool self_is_executable(void) {
    return getauxval(AT_BASE) != 0;
}

void self_execute(char **argv) {
    char path[PATH_MAX];
    errno = ENOEXEC;
    // By its resolved path, or the process would be named "exe".
    if (self_is_executable() && realpath("/proc/self/exe", path)) {
        execv(path, argv);
    }
}
