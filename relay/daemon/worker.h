/* A thread for work that blocks, so that the relay's loop never does. Jobs run in order. */
#ifndef DAEMON_WORKER_H
#define DAEMON_WORKER_H

#include "base/error.h"

/* The first member of a struct that holds the job's input and output. */
struct job {
    bool (*run)(struct job *job);  /* on the worker's thread; it must not touch the relay */
    void (*done)(struct job *job); /* on the relay's, exactly once; it frees the job */
    bool ok;
    walfan_error error;
    struct job *next;
};

struct worker;

/* It adds to the eventfd wake_fd whenever a job has finished. */
struct worker *worker_start(int wake_fd, walfan_error *error);
/*
 * For bulk work. The thread keeps its share of the processor, but when it wakes it no longer
 * displaces what is running, such as the relay's loop or a server on the same machine.
 */
void worker_run_in_background(struct worker *worker);
void worker_submit(struct worker *worker, struct job *job);
/* Calls `done` for the jobs that have finished. */
void worker_collect(struct worker *worker);
/* Waits for the running job, fails those that have not begun, and frees the worker. */
void worker_stop(struct worker *worker);

#endif
