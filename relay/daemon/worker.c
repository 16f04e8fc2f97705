#include "daemon/worker.h"

#include <sched.h>
#include <sys/eventfd.h>

#include "base/thread.h"

struct worker {
    pthread_t thread;
    int wake_fd;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
    /* One list, oldest first: the finished jobs, and from `waiting` on the others. */
    struct job *first;
    struct job *waiting;
    struct job **end;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (worker->waiting || !worker->stopping) {
        struct job *job = worker->waiting;
        if (!job) {
            pthread_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        bool stopping = worker->stopping;
        pthread_mutex_unlock(&worker->lock);
        job->ok = stopping ? error_set(&job->error, ERROR_UNAVAILABLE, "the relay is stopping")
                           : job->run(job);
        pthread_mutex_lock(&worker->lock);
        worker->waiting = job->next;
        eventfd_write(worker->wake_fd, 1);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

struct worker *worker_start(int wake_fd, walfan_error *error)
{
    struct worker *worker = xcalloc(1, sizeof *worker);
    worker->wake_fd = wake_fd;
    worker->end = &worker->first;
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    if (thread_start(&worker->thread, work, worker, error))
        return worker;
    free(worker);
    return NULL;
}

/* A policy that the operator chose stays, and a refusal costs only speed. */
void worker_run_in_background(struct worker *worker)
{
    if (sched_getscheduler(0) == SCHED_OTHER)
        pthread_setschedparam(worker->thread, SCHED_BATCH, &(struct sched_param){0});
}

void worker_submit(struct worker *worker, struct job *job)
{
    pthread_mutex_lock(&worker->lock);
    job->next = NULL;
    *worker->end = job;
    worker->end = &job->next;
    if (!worker->waiting)
        worker->waiting = job;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}

void worker_collect(struct worker *worker)
{
    for (;;) {
        pthread_mutex_lock(&worker->lock);
        struct job *job = worker->first == worker->waiting ? NULL : worker->first;
        if (job) {
            worker->first = job->next;
            if (!worker->first)
                worker->end = &worker->first;
        }
        pthread_mutex_unlock(&worker->lock);
        if (!job)
            return;
        job->done(job);
    }
}

void worker_stop(struct worker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
    pthread_join(worker->thread, NULL);
    worker_collect(worker);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}
