// One product gives the input terms of many steps. Each step then adds the state's term to its rows
// of that, and finishes the cells.
#include "native/recurrent_cells.h"
#include "native/recurrent_job.h"

#include <string.h>

typedef struct {
    const RecurrentJob *job;
    int direction;
    int64_t first_row, rows;
    int64_t first_unit, units; // in whole panels
    char *codes;
    int64_t turn; // how many steps came before
    int64_t step;
} Part;

static Part part_at(const RecurrentJob *job, int64_t turn, int64_t index) {
    int64_t batch = job->layer->batch;
    int64_t panels = job->padded / PANEL_WIDTH;
    int64_t across = index % job->unit_parts;
    int64_t down = index / job->unit_parts % job->row_parts;
    Part part = {
        .job = job,
        .direction = (int)(index / job->unit_parts / job->row_parts),
        .first_row = down * batch / job->row_parts,
        .first_unit = across * panels / job->unit_parts * PANEL_WIDTH,
        .codes = job->codes + index * job->code_bytes,
        .turn = turn,
    };
    part.rows = (down + 1) * batch / job->row_parts - part.first_row;
    part.units = (across + 1) * panels / job->unit_parts * PANEL_WIDTH - part.first_unit;
    bool backwards = recurrent_runs_backwards(job->layer, part.direction);
    part.step = backwards ? job->longest - 1 - turn : turn;
    return part;
}

static int64_t gates_stride(const RecurrentJob *job) {
    return job->layer->cell * job->padded;
}

// These two give the part's first row, from unit 0.
static float *gates_at(const Part *part, int64_t slot) {
    const RecurrentJob *job = part->job;
    int64_t row = (part->direction * job->chunk + slot) * job->layer->batch + part->first_row;
    return job->gates + row * gates_stride(job);
}

static float *state_in(const Part *part, float *states) {
    const RecurrentJob *job = part->job;
    return states + (part->direction * job->layer->batch + part->first_row) * job->padded;
}

static const float *bias_of(const Part *part, int gate) {
    const RecurrentJob *job = part->job;
    return job->biases + (part->direction * (job->layer->cell + 1) + gate) * job->padded;
}

// Starts a product of some rows with the direction's W or R.
static PanelProduct product_with(const Part *part, int which, const float *a, int64_t rows,
                                 int64_t stride) {
    const RecurrentJob *job = part->job;
    PanelProduct product = {
        .dtype = recurrent_format(&job->weights, which).dtype,
        .rows = rows,
        .depth = recurrent_depth(job->layer, which),
        .a = a,
        .a_row_bytes = stride * (int64_t)sizeof(float),
        .addend_stride = gates_stride(job),
        .c_stride = gates_stride(job),
    };
    int64_t before = part->direction * gates_stride(job) / PANEL_WIDTH;
    product.panels = (const char *)(which == RECURRENT_W ? job->weights.w : job->weights.r) +
                     before * panel_bytes(product.dtype, product.depth);
    if (product.dtype == DTYPE_S8) {
        panels_code_rows(rows, product.depth, a, stride, part->codes);
        product.a = part->codes;
        product.a_row_bytes = coded_row_bytes(product.depth);
    }
    return product;
}

// Computes the part's units of `count` gates. `c` and the addend start at gate `first`.
static void multiply_gates(const Part *part, const PanelProduct *whole, int first, int count) {
    int64_t padded = part->job->padded;
    int runs = part->units == padded ? 1 : count;
    for (int i = 0; i < runs; i++) {
        int64_t column = (whole->backwards ? runs - 1 - i : i) * padded + part->first_unit;
        int64_t panel = (first * padded + column) / PANEL_WIDTH;
        PanelProduct run = *whole;
        run.panels = (const char *)run.panels + panel * panel_bytes(run.dtype, run.depth);
        run.panel_count = part->units / PANEL_WIDTH * (runs == 1 ? count : 1);
        run.addend += column;
        run.c += column;
        panels_multiply(&run);
    }
}

// For the chunk that holds the part's step.
static void project_inputs(const Part *part) {
    const RecurrentJob *job = part->job;
    const Recurrent *layer = job->layer;
    int64_t first = part->step / job->chunk * job->chunk;
    int64_t steps = min_i64(job->chunk, job->longest - first);
    int64_t together = part->rows == layer->batch ? steps : 1;
    for (int64_t slot = 0; slot < steps; slot += together) {
        int64_t row = (first + slot) * layer->batch + part->first_row;
        const float *x = (const float *)job->inputs[RECURRENT_X].data + row * layer->input_size;
        PanelProduct product =
            product_with(part, RECURRENT_W, x, together * part->rows, layer->input_size);
        product.addend = bias_of(part, 0);
        product.addend_stride = 0;
        product.c = gates_at(part, slot);
        multiply_gates(part, &product, 0, (int)layer->cell);
    }
}

// Adds the term of `states` to `count` gates. With linear_before_reset, the third's goes apart.
static void add_state_terms(const Part *part, float *states, float *gates, int first, int count) {
    const RecurrentJob *job = part->job;
    PanelProduct summed =
        product_with(part, RECURRENT_R, state_in(part, states), part->rows, job->padded);
    summed.backwards = part->turn % 2;
    summed.addend = summed.c = gates + first * job->padded;
    if (!job->layer->linear_before_reset) {
        multiply_gates(part, &summed, first, count);
        return;
    }
    PanelProduct apart = summed;
    apart.addend = bias_of(part, CELL_GRU);
    apart.addend_stride = 0;
    apart.c = state_in(part, job->spare);
    apart.c_stride = job->padded;
    for (int i = 0; i < 2; i++) {
        bool is_apart = i != summed.backwards;
        multiply_gates(part, is_apart ? &apart : &summed, is_apart ? 2 : 0, is_apart ? 1 : 2);
    }
}

static Cells cells_of(const Part *part, float *gates, int64_t row) {
    const RecurrentJob *job = part->job;
    const Recurrent *layer = job->layer;
    const Tensor *peepholes = &job->inputs[RECURRENT_PEEPHOLES];
    int64_t at = row * job->padded + part->first_unit;
    Cells cells = {
        .layer = layer,
        .direction = part->direction,
        .count = min_i64(part->units, layer->hidden - part->first_unit),
        .padded_count = part->units,
        .gate_stride = job->padded,
        .old_h = state_in(part, job->h[part->turn % 2]) + at,
        .h = state_in(part, job->h[1 - part->turn % 2]) + at,
        .c = state_in(part, job->c) + at,
        .spare = state_in(part, job->spare) + at,
    };
    cells.gates = gates + row * gates_stride(job) + part->first_unit;
    if (tensor_present(peepholes)) {
        cells.peepholes =
            (const float *)peepholes->data + 3 * layer->hidden * part->direction + part->first_unit;
    }
    return cells;
}

static void finish_rows(const Part *part, float *gates) {
    const Recurrent *layer = part->job->layer;
    const Tensor *y = &part->job->outputs[RECURRENT_Y];
    for (int64_t row = 0; row < part->rows; row++) {
        Cells cells = cells_of(part, gates, row);
        int64_t sequence = part->first_row + row;
        if (part->step >= recurrent_length(layer, part->job->inputs, sequence)) {
            memcpy(cells.h, cells.old_h, (size_t)cells.padded_count * sizeof(float));
            continue;
        }
        cells_finish(&cells);
        if (tensor_present(y)) {
            int64_t place = (part->step * layer->batch + sequence) * layer->directions;
            memcpy((float *)y->data + (place + part->direction) * layer->hidden + part->first_unit,
                   cells.h, (size_t)cells.count * sizeof(float));
        }
    }
}

void recurrent_round(const void *context, int64_t round, int64_t index) {
    const RecurrentJob *job = context;
    bool has_two = recurrent_rounds_a_step(job->layer) == 2;
    Part part = part_at(job, has_two ? round / 2 : round, index);
    int64_t slot = part.step % job->chunk;
    float *gates = gates_at(&part, slot);
    if (has_two && round % 2) {
        add_state_terms(&part, job->spare, gates, 2, 1);
        finish_rows(&part, gates);
        return;
    }
    bool backwards = recurrent_runs_backwards(job->layer, part.direction);
    if (part.turn == 0 || slot == (backwards ? job->chunk - 1 : 0)) {
        project_inputs(&part);
    }
    add_state_terms(&part, job->h[part.turn % 2], gates, 0, has_two ? 2 : (int)job->layer->cell);
    if (!has_two) {
        finish_rows(&part, gates);
        return;
    }
    for (int64_t row = 0; row < part.rows; row++) {
        Cells cells = cells_of(&part, gates, row);
        cells_reset(&cells);
    }
}
