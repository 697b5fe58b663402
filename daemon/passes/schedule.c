#include "passes/schedule.h"

#include "ops/op.h"
#include "passes/followers.h"
#include "passes/quantised_patterns.h"

enum { NO_TASK = -1 };

typedef struct {
    Schedule *schedule;
    const Model *model;
    const Policy *policy;
    Arena *arena;
    Arena *temporary;
    Error *err;
    int *uses;     // by value id: its readers, in all graphs
    int *home;     // by value id: the graph whose node computes it, or -1
    bool *claimed; // by node id: a pattern has it
} Scheduler;

static void count_uses(Scheduler *scheduler, const int *values, int count, int change) {
    for (int i = 0; i < count; i++) {
        if (values[i] != NO_VALUE) {
            scheduler->uses[values[i]] += change;
        }
    }
}

static void survey_graph(Scheduler *scheduler, const Graph *graph) {
    count_uses(scheduler, graph->outputs, graph->output_count, 1);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = graph->nodes[i];
        if (!node->folded) {
            count_uses(scheduler, node->inputs, node->input_count, 1);
        }
        for (int output = 0; output < node->output_count; output++) {
            if (node->outputs[output] != NO_VALUE) {
                scheduler->home[node->outputs[output]] = graph->id;
            }
        }
    }
}

static bool is_allowed(const Scheduler *scheduler, const Node *node) {
    return scheduler->schedule->reasons[node->id] == REASON_NONE;
}

// Fusion never hides a choice: the members must all be bound for one back end, and on oneDNN the
// op that they compute must be allowed as well.
static bool is_usable(const Scheduler *scheduler, const Graph *graph, const Pattern *pattern) {
    bool allowed = is_allowed(scheduler, pattern->members[0]);
    for (int i = 0; i < pattern->member_count; i++) {
        const Node *member = pattern->members[i];
        if (is_allowed(scheduler, member) != allowed || scheduler->claimed[member->id] ||
            scheduler->home[member->outputs[0]] != graph->id ||
            (allowed && pattern->is_native && policy_prefers_onednn(scheduler->policy, member))) {
            return false;
        }
    }
    return !allowed || pattern->is_native ||
           policy_judge_op(scheduler->policy, pattern->node.op_type) == REASON_NONE;
}

static Status find_pattern(const Scheduler *scheduler, const Graph *graph, const Node *last,
                           const Pattern **pattern) {
    static __typeof__(pattern_ending_in) *const finders[] = {quantised_pattern_ending_in,
                                                             pattern_ending_in};
    for (size_t i = 0; i < COUNT_OF(finders); i++) {
        TRY(finders[i](scheduler->model, scheduler->uses, last, scheduler->arena, pattern,
                       scheduler->err));
        if (*pattern && is_usable(scheduler, graph, *pattern)) {
            return STATUS_OK;
        }
    }
    *pattern = NULL;
    return STATUS_OK;
}

static Status make_task(Scheduler *scheduler, const Graph *graph, const Node *node, Task *task) {
    const Pattern *pattern = NULL;
    TRY(find_pattern(scheduler, graph, node, &pattern));
    *task = (Task){.node = quantised_stand_in(scheduler->uses, node, scheduler->arena),
                   .may_use_onednn = is_allowed(scheduler, node)};
    if (!pattern) {
        return task->node ? STATUS_OK : FAIL_NO_MEMORY(scheduler->err);
    }
    task->pattern = pattern;
    task->node = &pattern->node;
    for (int i = 0; i < pattern->member_count; i++) {
        const Node *member = scheduler->model->nodes[pattern->members[i]->id];
        scheduler->claimed[member->id] = true;
        count_uses(scheduler, member->inputs, member->input_count, -1);
    }
    count_uses(scheduler, task->node->inputs, task->node->input_count, 1);
    return STATUS_OK;
}

// Patterns are found from their last node, so this goes backwards.
static Status list_tasks(Scheduler *scheduler, const Graph *graph, TaskList *list) {
    Task *tasks = ARENA_ARRAY(scheduler->temporary, Task, graph->node_count);
    if (!tasks) {
        return FAIL_NO_MEMORY(scheduler->err);
    }
    int first = graph->node_count;
    for (int i = graph->node_count - 1; i >= 0; i--) {
        const Node *node = graph->nodes[i];
        if (!node->folded && !scheduler->claimed[node->id]) {
            TRY(make_task(scheduler, graph, node, &tasks[--first]));
        }
    }
    *list = (TaskList){tasks + first, graph->node_count - first};
    return STATUS_OK;
}

static void note_readers(Scheduler *scheduler, const Graph *graph, const int *values, int count,
                         int reader, unsigned flags) {
    for (int i = 0; i < count; i++) {
        if (values[i] == NO_VALUE) {
            continue;
        }
        ValueUse *use = &scheduler->schedule->values[values[i]];
        use->reader_flags &= flags;
        if (scheduler->home[values[i]] == graph->id) {
            use->last_reader = reader;
        }
    }
}

static void note_all_readers(Scheduler *scheduler, const Graph *graph, const TaskList *list) {
    for (int i = 0; i < list->task_count; i++) {
        const Node *node = list->tasks[i].node;
        unsigned flags = node->op->flags;
        // Reading only the shape suits any layout.
        note_readers(scheduler, graph, node->inputs, node->input_count, i,
                     flags & OP_READS_SHAPES_ONLY ? ~0U : flags);
        note_readers(scheduler, graph, node->captures, node->capture_count, i, 0);
    }
    note_readers(scheduler, graph, graph->outputs, graph->output_count, list->task_count, 0);
}

// The task that alone reads the output of `task` and could join its kernel.
static int follower_of(const Scheduler *scheduler, const TaskList *list, int task) {
    const Node *node = list->tasks[task].node;
    int value = node->output_count == 1 ? node->outputs[0] : NO_VALUE;
    if (value == NO_VALUE || scheduler->uses[value] != 1) {
        return NO_TASK;
    }
    int reader = scheduler->schedule->values[value].last_reader;
    if (reader <= task || reader == list->task_count || list->tasks[reader].follows ||
        list->tasks[reader].may_use_onednn != list->tasks[task].may_use_onednn) {
        return NO_TASK;
    }
    return can_follow(list->tasks[reader].node) ? reader : NO_TASK;
}

// Moves each chain of a head and its followers to the place of its last task, where every operand
// is ready.
static Status order_tasks(Scheduler *scheduler, const TaskList *list, TaskList *ordered) {
    int count = list->task_count;
    int *next = ARENA_ARRAY(scheduler->temporary, int, count);
    int *head = ARENA_ARRAY(scheduler->temporary, int, count);
    *ordered = (TaskList){ARENA_ARRAY(scheduler->arena, Task, count), 0};
    if (!next || !head || !ordered->tasks) {
        return FAIL_NO_MEMORY(scheduler->err);
    }
    for (int i = 0; i < count; i++) {
        const Task *task = &list->tasks[i];
        bool leads =
            task->follows || task->node->op->flags & (OP_FUSES_CHANNELS | OP_FUSES_COLUMNS);
        head[i] = task->follows ? head[i] : i;
        next[i] = leads ? follower_of(scheduler, list, i) : NO_TASK;
        if (next[i] != NO_TASK) {
            list->tasks[next[i]].follows = true;
            head[next[i]] = head[i];
            continue;
        }
        for (int link = head[i]; link != NO_TASK; link = next[link]) {
            ordered->tasks[ordered->task_count++] = list->tasks[link];
        }
    }
    return STATUS_OK;
}

bool output_steers(const ValueUse *values, const Node *node) {
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] != NO_VALUE && values[node->outputs[i]].steering) {
            return true;
        }
    }
    return false;
}

static void mark_steering(ValueUse *values, const TaskList *list) {
    for (int t = list->task_count - 1; t >= 0; t--) {
        const Node *node = list->tasks[t].node;
        const Op *op = node->op;
        bool passes_on =
            op->infer && !(op->flags & OP_READS_SHAPES_ONLY) && output_steers(values, node);
        for (int i = 0; i < node->input_count; i++) {
            if (node->inputs[i] == NO_VALUE) {
                continue;
            }
            Steering *steering = &values[node->inputs[i]].steering;
            if (op_input_steers(op, i)) {
                *steering = STEERS_DIRECTLY;
            } else if (passes_on && !*steering) {
                *steering = STEERS_INDIRECTLY;
            }
        }
    }
}

static Status schedule_graph(Scheduler *scheduler, const Graph *graph) {
    TaskList list;
    TaskList *ordered = &scheduler->schedule->graphs[graph->id];
    TRY(list_tasks(scheduler, graph, &list));
    note_all_readers(scheduler, graph, &list);
    TRY(order_tasks(scheduler, &list, ordered));
    note_all_readers(scheduler, graph, ordered);
    mark_steering(scheduler->schedule->values, ordered);
    return STATUS_OK;
}

static Status schedule_model(Scheduler *scheduler) {
    const Model *model = scheduler->model;
    Schedule *schedule = scheduler->schedule;
    schedule->graphs = ARENA_ARRAY(scheduler->arena, TaskList, model->graph_count);
    schedule->values = ARENA_ARRAY(scheduler->arena, ValueUse, model->value_count);
    schedule->reasons = ARENA_ARRAY(scheduler->arena, Reason, model->node_count);
    scheduler->uses = ARENA_ARRAY(scheduler->temporary, int, model->value_count);
    scheduler->home = ARENA_ARRAY(scheduler->temporary, int, model->value_count);
    scheduler->claimed = ARENA_ARRAY(scheduler->temporary, bool, model->node_count);
    if (!schedule->graphs || !schedule->values || !schedule->reasons || !scheduler->uses ||
        !scheduler->home || !scheduler->claimed) {
        return FAIL_NO_MEMORY(scheduler->err);
    }
    for (int id = 0; id < model->value_count; id++) {
        schedule->values[id] = (ValueUse){.last_reader = NO_TASK, .reader_flags = ~0U};
        scheduler->home[id] = -1;
    }
    for (int id = 0; id < model->node_count; id++) {
        schedule->reasons[id] = policy_judge_node(scheduler->policy, model->nodes[id]);
    }
    for (int id = 0; id < model->graph_count; id++) {
        survey_graph(scheduler, model->graphs[id]);
    }
    for (int id = 0; id < model->graph_count; id++) {
        TRY(schedule_graph(scheduler, model->graphs[id]));
    }
    return STATUS_OK;
}

Status schedule_build(Schedule *schedule, const Model *model, const Policy *policy, Arena *arena,
                      Error *err) {
    Scheduler scheduler = {schedule, model, policy, arena, arena_create(), .err = err};
    Status status = scheduler.temporary ? schedule_model(&scheduler) : FAIL_NO_MEMORY(err);
    arena_destroy(scheduler.temporary);
    return status;
}
