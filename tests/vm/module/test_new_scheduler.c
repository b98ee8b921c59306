/* Stands in for the DRM scheduler of Linux 6.17: its events, from the contexts that it uses. */
#include <linux/delay.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "jobs_device.h"

#define CREATE_TRACE_POINTS
#define TRACE_INCLUDE_PATH tracepoints
#include "tracepoints/gpu_scheduler.h"

/* Beyond 32 bits, which dma_fence's events would cut off. */
#define FIRST_CONTEXT 0x100000010ULL

/* Jobs are numbered from 1, and pass each of the ordered queues in turn. */
struct ring {
	struct workqueue_struct *scheduler, *hardware;
	atomic_t submitted, started, done, releases;
};

struct job {
	struct work_struct start, execute;
	unsigned int ring;
	int seqno, awaited_seqno, releases_before;
	u64 duration_ns, client;
};

static struct ring rings[RINGS];
static DECLARE_WAIT_QUEUE_HEAD(progress);

static int count_queued(struct ring *ring)
{
	return atomic_read(&ring->submitted) - atomic_read(&ring->started);
}

static int count_running(struct ring *ring)
{
	return atomic_read(&ring->started) - atomic_read(&ring->done);
}

static void execute_job(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, execute);
	struct ring *ring = &rings[job->ring];
	if (job->duration_ns == UNTIL_RELEASED)
		wait_event_idle(progress, atomic_read(&ring->releases) != job->releases_before);
	else
		usleep_range(job->duration_ns / NSEC_PER_USEC, job->duration_ns / NSEC_PER_USEC);
	trace_drm_sched_job_done(FIRST_CONTEXT + job->ring, job->seqno);
	atomic_inc(&ring->done);
	wake_up_all(&progress);
	kfree(job);
}

static void start_job(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, start);
	struct ring *ring = &rings[job->ring], *other = &rings[!job->ring];
	if (atomic_read(&other->done) < job->awaited_seqno)
		trace_drm_sched_job_unschedulable(FIRST_CONTEXT + job->ring, job->seqno,
						  FIRST_CONTEXT + !job->ring, job->awaited_seqno);
	wait_event_idle(progress, atomic_read(&other->done) >= job->awaited_seqno &&
					  count_running(ring) < JOBS_ON_HARDWARE);
	atomic_inc(&ring->started);
	trace_drm_sched_job_run(ring_names[job->ring], count_queued(ring), count_running(ring),
				FIRST_CONTEXT + job->ring, job->seqno, job->client);
	queue_work(ring->hardware, &job->execute);
}

static int submit_job(struct job_request *request)
{
	struct ring *ring = &rings[request->ring];
	struct job *job = kzalloc(sizeof(*job), GFP_KERNEL);
	if (!job)
		return -ENOMEM;
	INIT_WORK(&job->start, start_job);
	INIT_WORK(&job->execute, execute_job);
	job->ring = request->ring;
	job->duration_ns = request->duration_ns;
	job->releases_before = atomic_read(&ring->releases);
	job->client = current->tgid;
	job->seqno = atomic_read(&ring->submitted) + 1;
	if (request->follows_other_ring)
		job->awaited_seqno = atomic_read(&rings[!job->ring].submitted);
	request->context = FIRST_CONTEXT + job->ring;
	request->seqno = job->seqno;

	trace_drm_sched_job_queue(ring_names[job->ring], count_queued(ring), count_running(ring),
				  request->context, job->seqno, job->client);
	if (job->awaited_seqno)
		trace_drm_sched_job_add_dep(request->context, job->seqno,
					    FIRST_CONTEXT + !job->ring, job->awaited_seqno);
	atomic_inc(&ring->submitted);
	queue_work(ring->scheduler, &job->start);
	return 0;
}

static int wait_for_jobs(unsigned int index)
{
	int latest = atomic_read(&rings[index].submitted);
	return wait_event_interruptible(progress, atomic_read(&rings[index].done) >= latest);
}

static void release_jobs(unsigned int index)
{
	atomic_inc(&rings[index].releases);
	wake_up_all(&progress);
}

static void stop_rings(void)
{
	for (int i = 0; i < RINGS; i++)
		release_jobs(i);
	for (struct ring *ring = rings; ring < rings + RINGS; ring++) {
		if (ring->scheduler)
			destroy_workqueue(ring->scheduler);
		if (ring->hardware)
			destroy_workqueue(ring->hardware);
	}
}

static int __init load(void)
{
	bool has_queues = true;
	for (int i = 0; i < RINGS; i++) {
		rings[i].scheduler = alloc_ordered_workqueue("%s", 0, ring_names[i]);
		rings[i].hardware = alloc_ordered_workqueue("%s-hardware", 0, ring_names[i]);
		has_queues &= rings[i].scheduler && rings[i].hardware;
	}
	int error = has_queues ? misc_register(&control) : -ENOMEM;
	if (error)
		stop_rings();
	return error;
}

static void __exit unload(void)
{
	misc_deregister(&control);
	stop_rings();
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("The scheduler events of Linux 6.17 for the tests of gpuobs");
MODULE_LICENSE("Dual MIT/GPL");
