#include "cpu/budget.h"

#include "base/checked.h"

#include <limits.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Reads the first two numbers of a file. What is missing, or is a word such as "max", stays 0.
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[PATH_MAX];
    char line[64];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path) {
        return;
    }
    FILE *file = fopen(path, "re");
    if (!file) {
        return;
    }
    if (fgets(line, sizeof line, file)) {
        char *rest = NULL;
        numbers[0] = strtoll(line, &rest, 10);
        numbers[1] = strtoll(rest, NULL, 10);
    }
    fclose(file);
}

static int64_t folder_quota(const char *folder) {
    int64_t quota[2] = {0};
    int64_t v1_period[2] = {0};
    read_numbers(folder, "cpu.max", quota);
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", v1_period);
    int64_t period = quota[1] ? quota[1] : v1_period[0];
    return quota[0] > 0 && period > 0 ? max_i64(1, quota[0] / period) : INT_MAX;
}

// A container may see its group's full path yet have that group mounted as the root, so folders
// that do not exist are passed over.
static int64_t lineage_quota(const char *mount, const char *controllers, const char *group) {
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/%s%s/", mount, controllers, group) >=
        (int)sizeof folder) {
        return INT_MAX;
    }
    const char *below_mount = folder + strlen(mount) + 1;
    int64_t quota = INT_MAX;
    for (char *slash = strrchr(below_mount, '/'); slash; slash = strrchr(below_mount, '/')) {
        *slash = '\0';
        quota = min_i64(quota, folder_quota(folder));
    }
    return quota;
}

int cpu_cgroup_quota(const char *membership, const char *mount) {
    FILE *file = fopen(membership, "re");
    if (!file) {
        return INT_MAX;
    }
    int64_t quota = INT_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        // "ID:CONTROLLERS:PATH", where v2 names no controllers and v1 mounts by their names.
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (group && (!*controllers || strstr(controllers, "cpu"))) {
            quota = min_i64(quota, lineage_quota(mount, controllers, group));
        }
    }
    fclose(file);
    return (int)quota;
}

int cpu_budget(void) {
    // OpenMP remembers the mask from before OMP_PROC_BIND narrowed this thread's to one CPU.
    return (int)min_i64(max_i64(1, omp_get_num_procs()),
                        cpu_cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}
