// Each faulty kernel starts at the mildest remedy that could help it. Each round tries them all at
// once, and moves those that failed one rung up.
#include "diagnose/cure.h"

#include "diagnose/amendment.h"

#include <string.h>

typedef enum {
    REMEDY_NONE,
    REMEDY_OTHER_IMPL, // it stays on oneDNN, in the next implementation
    REMEDY_UNFUSE,     // it stays, without the last node that is fused into it
    REMEDY_NATIVE,
} Remedy;

// A kernel that goes native lets its followers run on their own, where they may show faults too.
enum { MAX_ROUNDS = 8 };

typedef struct {
    const Survey *sick;
    int node_count;
    Remedy *remedies;   // by node id
    Amendment standing; // the ops of all nodes, and what is done about reorders
    Subject subject;    // what that is applied to
    Arena *arena;
    Error *err;
} Treatment;

static bool is_faulty(const Finding *finding) {
    return outcome_is_fault(finding->verdict.outcome) || finding->is_suspect;
}

// Passing over an implementation moves all that use it, so none of them may be sound.
static bool impl_is_to_blame(const Survey *sick, const Finding *faulty) {
    bool blamed = *faulty->impl && !faulty->is_native;
    for (int i = 0; blamed && i < sick->count; i++) {
        const Finding *other = &sick->findings[i];
        blamed = strcmp(other->impl, faulty->impl) != 0 ||
                 other->verdict.outcome == OUTCOME_WRONG ||
                 other->verdict.outcome == OUTCOME_CRASHED;
    }
    return blamed;
}

static int last_fused(const Survey *sick, int host) {
    int last = NO_NODE;
    for (int id = 0; id < sick->model->node_count; id++) {
        if (id != host && sick->findings[id].on_onednn && sick->findings[id].host == host) {
            last = id;
        }
    }
    return last;
}

static Remedy remedy_after_impl(const Survey *sick, int id) {
    const Finding *finding = &sick->findings[id];
    return finding->verdict.outcome == OUTCOME_WRONG && finding->has_post_ops &&
                   last_fused(sick, id) != NO_NODE
               ? REMEDY_UNFUSE
               : REMEDY_NATIVE;
}

static void give_up_impl(Treatment *treatment, const char *impl) {
    for (int id = 0; id < treatment->node_count; id++) {
        if (treatment->remedies[id] == REMEDY_OTHER_IMPL &&
            strcmp(treatment->sick->findings[id].impl, impl) == 0) {
            treatment->remedies[id] = remedy_after_impl(treatment->sick, id);
        }
    }
}

// Reorders have no names that a list could hold.
static Status treat_reorders(Treatment *treatment, const Survey *survey) {
    NodeChange *reorders = &treatment->standing.nodes[treatment->node_count];
    for (int i = treatment->node_count; i < survey->count; i++) {
        const Finding *finding = &survey->findings[i];
        if (is_faulty(finding) && level_ignores(own_level(&treatment->subject), LIST_OPS_OFF)) {
            // Beside an `ops_on`, all that can be done is to pass over its implementations.
            TRY(name_list_add(&own_level(&treatment->subject)->lists[LIST_IMPLS_OFF], finding->impl,
                              treatment->arena, treatment->err));
        } else if (is_faulty(finding)) {
            reorders->off = true;
        }
    }
    return STATUS_OK;
}

static void begin(Treatment *treatment) {
    const Survey *sick = treatment->sick;
    for (int id = 0; id < treatment->node_count; id++) {
        const Finding *finding = &sick->findings[id];
        if (finding->on_onednn || finding->is_suspect) {
            treatment->standing.nodes[id].op =
                finding->verdict.outcome ? finding->op : sick->model->nodes[id]->op_type;
        }
        if (is_faulty(finding)) {
            treatment->remedies[id] =
                impl_is_to_blame(sick, finding) ? REMEDY_OTHER_IMPL : remedy_after_impl(sick, id);
        }
    }
}

// Whether every remedy worked. One that keeps a kernel on oneDNN has to see it pass there.
static bool review(Treatment *treatment, const Survey *trial, const Remedy *tried) {
    bool cured = trial->is_complete && !survey_count_faults(trial);
    for (int id = 0; id < treatment->node_count; id++) {
        const Finding *finding = &trial->findings[id];
        bool stays = tried[id] == REMEDY_OTHER_IMPL || tried[id] == REMEDY_UNFUSE;
        if (stays ? finding->verdict.outcome == OUTCOME_PASSED : !is_faulty(finding)) {
            continue;
        }
        cured = false;
        if (tried[id] == REMEDY_OTHER_IMPL) {
            give_up_impl(treatment, treatment->sick->findings[id].impl);
        } else {
            treatment->remedies[id] = REMEDY_NATIVE;
        }
        NodeChange *change = &treatment->standing.nodes[id];
        change->op = change->op ? change->op : finding->op;
    }
    return cured;
}

static Status prescribe(const Treatment *treatment, SurveyOptions *options, Subject *amended,
                        Error *err) {
    const Subject *subject = &treatment->subject;
    Amendment amendment;
    TRY(amendment_copy(&treatment->standing, subject->model, options->arena, &amendment, err));
    for (int id = 0; id < treatment->node_count; id++) {
        Remedy remedy = treatment->remedies[id];
        if (remedy == REMEDY_OTHER_IMPL) {
            amendment.nodes[id].impl_off = treatment->sick->findings[id].impl;
            options->stops_at_accident = true;
        } else if (remedy != REMEDY_NONE) {
            amendment.nodes[remedy == REMEDY_NATIVE ? id : last_fused(treatment->sick, id)].off =
                true;
        }
    }
    return amendment_apply(&amendment, subject, options->arena, amended, err);
}

static Status try_round(Treatment *treatment, SurveyOptions options, Cure *cure, Error *err) {
    const Remedy *tried = arena_copy(options.arena, treatment->remedies,
                                     (size_t)treatment->node_count * sizeof *tried);
    Survey *trial = NULL;
    options.stops_at_fault = true;
    TRY(tried ? prescribe(treatment, &options, &cure->subject, err) : FAIL_NO_MEMORY(err));
    TRY(survey_run(&options, &cure->subject, &trial, err));
    cure->proof = review(treatment, trial, tried) ? trial : NULL;
    return treat_reorders(treatment, trial);
}

Status cure_find(const SurveyOptions *options, const Survey *sick, Cure *cure, Error *err) {
    *cure = (Cure){.subject = options->order->subject};
    Treatment treatment = {
        .sick = sick,
        .node_count = sick->model->node_count,
        .remedies = ARENA_ARRAY(options->arena, Remedy, sick->model->node_count),
        .subject = cure->subject,
        .arena = options->arena,
        .err = err,
    };
    TRY(treatment.remedies ? amendment_create(sick->model, options->arena, &treatment.standing, err)
                           : FAIL_NO_MEMORY(err));
    begin(&treatment);
    TRY(treat_reorders(&treatment, sick));
    for (int round = 0; sick->is_complete && !cure->proof && round < MAX_ROUNDS; round++) {
        TRY(try_round(&treatment, *options, cure, err));
    }
    if (sick->is_complete && !cure->proof) {
        treatment.standing.disabled = true;
        treatment.subject = options->order->subject;
        memset(treatment.remedies, 0, (size_t)treatment.node_count * sizeof(Remedy));
        TRY(try_round(&treatment, *options, cure, err));
    }
    return STATUS_OK;
}
