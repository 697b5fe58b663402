// Catches the signals that a fault raises, in any thread, long enough to say what was running.
#ifndef OPGATE_CPU_FAULTS_H
#define OPGATE_CPU_FAULTS_H

#include "cpu/running.h"

typedef struct {
    const char *signal; // "SIGSEGV"
    // The innermost record of the thread, or of the one whose OpenMP team it is in. NULL if there
    // is none, or if another process sent the signal.
    const Running *running;
    bool sent_from_outside;
} Fault;

// Runs in the signal handler, for the first fault only.
typedef void (*FaultWitness)(const Fault *fault);

// After the witness returns, the process dies by the same signal. Call it on the main thread; a
// second call replaces the witness. Every thread has a stack for this, so an overflow counts too.
void faults_catch(FaultWitness witness);

#endif
