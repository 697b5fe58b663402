// Checks or times one job.
#ifndef OPGATE_KERNELBENCH_PERFORM_H
#define OPGATE_KERNELBENCH_PERFORM_H

#include "kernelbench/job.h"

// It works in a child process, so that a kernel that crashes is one failed case. The caller must
// never have started OpenMP's threads, which do not survive a fork.
Result job_perform(const Job *job);

#endif
