// One node's step in the proof of rows.h, and what its rules share. Private to the rows*.c files.
//
// A value is one of three things:
//   rows     one of its dimensions is a multiple of N, and along that axis it is the requests' own
//            values, one after another
//   sizes    a short list of integers, of which some are multiples of N
//   shared   the same for every request, whatever N is
#ifndef OPGATE_PASSES_ROWS_STEP_H
#define OPGATE_PASSES_ROWS_STEP_H

#include "graph/graph.h"
#include "passes/rows_size.h"

enum { NO_AXIS = -1, MAX_ITEMS = 2 * MAX_RANK };

typedef struct {
    int rank; // UNKNOWN_RANK only for what is shared
    Size dims[MAX_RANK];
    const Size *items;      // if set, the elements of a list of integers of rank 0 or 1
    const Tensor *constant; // if set, the value itself
} Fact;

typedef struct {
    const Node *node;
    const Fact **inputs; // NULL where omitted; their ranks are known
    Fact *outputs;       // of unknown rank until a rule sets them
    Unknowns *unknowns;
    Arena *arena;
    Error *err;
} RowStep;

typedef struct {
    int count; // 0 if the node does not give it
    bool given;
    Size items[MAX_ITEMS];
} SizeList;

#define ALL_INPUTS UINT32_MAX
#define REFUSE(step, ...) FAIL((step)->err, STATUS_INVALID_ARGUMENT, __VA_ARGS__)

// Tables end with a row of zeros.
typedef struct {
    const char *ops; // names, parted by spaces
    Status (*apply)(RowStep *step);
    uint32_t row_inputs;  // by bit, those that may hold rows
    uint32_t size_inputs; // those whose multiples of N `apply` accounts for
} RowRule;

extern const RowRule ROW_ARITHMETIC_RULES[];
extern const RowRule ROW_LAYER_RULES[];
extern const RowRule ROW_MOVE_RULES[];
extern const RowRule ROW_SHAPE_RULES[];

// After a rule: gives output 0 its items, if the op is one of shape arithmetic and they are exact.
MUST_USE Status rows_compute_items(RowStep *step);

// Whether the node's op is among `names`, which spaces part.
bool rows_op_in(const Node *node, const char *names);

// The axis that holds the rows, or NO_AXIS.
int fact_row_axis(const Fact *fact);

// The length of a list of rank 0 or 1, or -1 if it is no such list of at most MAX_ITEMS.
int fact_list_length(const Fact *fact);

// An element of such a list that does not hold rows.
Size fact_item(const Fact *fact, int index);

// Its shape alone.
Fact fact_shape(const Fact *fact);

// Every dimension is 1.
Fact fact_ones(int rank);

// NULL if the node omits it.
const Fact *rows_input(const RowStep *step, int index);

// Gives every output the shape of output 0.
void rows_repeat_output(RowStep *step);

// Reads the attribute of that name if the node has it, else that input. Either may be NULL or -1.
MUST_USE Status rows_list(RowStep *step, const char *attribute, int input, SizeList *list);

// Turns a number in [-rank, rank) into an axis.
MUST_USE Status rows_axis(RowStep *step, Size number, int rank, int *axis);

// The same for a whole list, as a set with a bit for each axis.
MUST_USE Status rows_axes(RowStep *step, const SizeList *list, int rank, uint32_t *axes);

// Refuses if the op works along `axes` and one of them holds the rows.
MUST_USE Status rows_avoid(RowStep *step, const Fact *fact, uint32_t axes);

// Broadcasts `operand` into `result`. Its axis i meets axis places[i]; NO_AXIS is summed over.
MUST_USE Status rows_merge(RowStep *step, Fact *result, const Fact *operand, const int *places);

// The same with the last axes aligned, raising the result's rank if need be. Accepts no operand.
MUST_USE Status rows_broadcast(RowStep *step, Fact *result, const Fact *operand);

// An integer as a dimension: itself, or a new unknown if it might be negative.
Size rows_dimension(RowStep *step, Size size);

// The product of dimensions [begin, end).
MUST_USE Status rows_product(RowStep *step, const Fact *fact, int begin, int end, Size *product);

#endif
