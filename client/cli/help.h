// What --help prints.
#ifndef OPGATE_CLI_HELP_H
#define OPGATE_CLI_HELP_H

extern const char HELP[];

#endif
