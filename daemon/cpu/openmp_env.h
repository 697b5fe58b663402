// Shortens how long idle OpenMP threads spin. By default they do for 13 ms after each request, and
// a run takes many times longer whenever two of them share a CPU.
#ifndef OPGATE_CPU_OPENMP_ENV_H
#define OPGATE_CPU_OPENMP_ENV_H

// Call first in main. libgomp reads its environment while it is loaded, so this sets
// GOMP_SPINCOUNT and executes the program again. It returns if any OMP_* or GOMP_* variable is set
// already, which holds the second time round, or if the program cannot be executed.
void openmp_env_apply(char **argv);

#endif
