// How many CPUs this process may keep busy. Safe from any thread.
#ifndef OPGATE_CPU_BUDGET_H
#define OPGATE_CPU_BUDGET_H

// The CPUs in the affinity mask, or the cgroup's quota if that is less. At least 1.
int cpu_budget(void);

// The tightest CPU quota of the process's cgroups (v1 or v2) and their ancestors, or INT_MAX.
// It is rounded down, to no less than 1, since a team that is throttled stalls as a whole.
// `membership` and `mount` are "/proc/self/cgroup" and "/sys/fs/cgroup" outside tests.
int cpu_cgroup_quota(const char *membership, const char *mount);

#endif
