// Checks every oneDNN kernel that a subject runs on one request. For the diagnosis child.
#ifndef OPGATE_DIAGNOSE_SURVEY_H
#define OPGATE_DIAGNOSE_SURVEY_H

#include "diagnose/experiment.h"
#include "diagnose/order.h"

enum { NO_NODE = -1 };

// What is known of a node, or of a conversion between nodes. The rest counts only if the verdict
// has an outcome, which it has for the node that stands for its kernel.
typedef struct {
    bool on_onednn;
    int host; // if so: the id of that node

    Verdict verdict;
    const char *op; // that the kernel computes
    char impl[IMPL_CAPACITY];
    bool is_native;
    bool has_post_ops;
    bool is_suspect; // it was not run, because too many of its op crashed or hung
    int threads;
    InputShapes shapes;
    AccidentText accident;
    char bench[1024]; // the opgate-bench line, or ""

    // A conversion.
    char name[40];
    int before_node;
    int value;
    bool is_cast;
} Finding;

// It lies in memory that experiments share.
typedef struct {
    const Model *model;
    Finding *findings; // by node id, then the conversions
    int count;
    int capacity;

    bool is_complete; // else `error` says why not
    Error error;
    bool has_output_error;
    double output_error; // of a run that nothing corrects, against that of the twins
} Survey;

typedef struct {
    const Order *order;
    const Tensor *inputs;
    Arena *arena;
    bool stops_at_accident; // else it goes on without that kernel
    bool stops_at_fault;    // after the first width that has one
} SurveyOptions;

// Fails only for lack of memory.
MUST_USE Status survey_run(const SurveyOptions *options, const Subject *subject, Survey **survey,
                           Error *err);

int survey_count_faults(const Survey *survey);

#endif
