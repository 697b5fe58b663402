// What `opgate infer` says of a reply whose outputs it has saved.
#ifndef OPGATE_CLI_SUMMARY_H
#define OPGATE_CLI_SUMMARY_H

#include "cli/outputs.h"

// `top` is how many of the largest values to list for each row along an output's last axis.
void print_summary(Arena *arena, const OpgateReply *reply, const Output *outputs, size_t top);
void print_summary_json(Arena *arena, const OpgateReply *reply, const Output *outputs, size_t top);

#endif
