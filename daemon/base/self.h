// Runs this program again in the same process.
#ifndef OPGATE_BASE_SELF_H
#define OPGATE_BASE_SELF_H

#include <stdbool.h>

// False if the dynamic loader was run by hand, and so is what the process names as its program.
bool self_is_executable(void);

// Returns only if it fails, with the cause in errno.
void self_execute(char **argv);

#endif
