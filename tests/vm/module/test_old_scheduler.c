/* Runs jobs through the kernel's own DRM scheduler, on hardware that is a timer. */
#include <drm/gpu_scheduler.h>
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/slab.h>
#include <linux/version.h>

#include "jobs_device.h"

struct ring {
	struct drm_gpu_scheduler scheduler;
	struct drm_sched_entity entity;
	struct dma_fence *latest; /* Under submission_lock. */
	spinlock_t fence_lock;
	u64 hardware_context, hardware_seqno;

	spinlock_t lock; /* For what follows. */
	struct list_head on_hardware;
	struct hrtimer timer;
	bool is_timing;
	unsigned int releases;
};

struct job {
	struct drm_sched_job base;
	struct list_head link;
	struct dma_fence *hardware_fence;
	u64 duration_ns;
	unsigned int releases_before;
};

static struct ring rings[RINGS];
static atomic_t live_jobs;

static const char *driver_name(struct dma_fence *fence)
{
	return "testgpu";
}

static const char *timeline_name(struct dma_fence *fence)
{
	return container_of(fence->lock, struct ring, fence_lock)->scheduler.name;
}

static const struct dma_fence_ops fence_operations = {
	.get_driver_name = driver_name,
	.get_timeline_name = timeline_name,
};

/* Called with the ring's lock held. */
static void time_first_job(struct ring *ring)
{
	struct job *job = list_first_entry_or_null(&ring->on_hardware, struct job, link);
	if (!job || ring->is_timing)
		return;
	bool is_endless = job->duration_ns == UNTIL_RELEASED;
	if (is_endless && job->releases_before == ring->releases)
		return;
	ring->is_timing = true;
	hrtimer_start(&ring->timer, is_endless ? 0 : job->duration_ns, HRTIMER_MODE_REL);
}

static enum hrtimer_restart finish_first_job(struct hrtimer *timer)
{
	struct ring *ring = container_of(timer, struct ring, timer);
	spin_lock(&ring->lock);
	struct job *job = list_first_entry(&ring->on_hardware, struct job, link);
	list_del(&job->link);
	/* The signal lets another CPU free the job. */
	struct dma_fence *fence = dma_fence_get(job->hardware_fence);
	dma_fence_signal(fence);
	dma_fence_put(fence);
	ring->is_timing = false;
	time_first_job(ring);
	spin_unlock(&ring->lock);
	return HRTIMER_NORESTART;
}

static struct dma_fence *run_job(struct drm_sched_job *base)
{
	struct job *job = container_of(base, struct job, base);
	struct ring *ring = container_of(base->sched, struct ring, scheduler);
	dma_fence_init(job->hardware_fence, &fence_operations, &ring->fence_lock,
		       ring->hardware_context, ++ring->hardware_seqno);
	struct dma_fence *fence = dma_fence_get(job->hardware_fence);
	spin_lock_irq(&ring->lock);
	list_add_tail(&job->link, &ring->on_hardware);
	time_first_job(ring);
	spin_unlock_irq(&ring->lock);
	return fence;
}

static void free_job(struct drm_sched_job *base)
{
	struct job *job = container_of(base, struct job, base);
	drm_sched_job_cleanup(base);
	dma_fence_put(job->hardware_fence);
	kfree(job);
	atomic_dec(&live_jobs);
}

static const struct drm_sched_backend_ops backend = { .run_job = run_job, .free_job = free_job };

static int prepare_job(struct job *job, const struct job_request *request)
{
	struct drm_sched_entity *entity = &rings[request->ring].entity;
	struct dma_fence *awaited = rings[!request->ring].latest;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
	int error = drm_sched_job_init(&job->base, entity, 1, NULL, current->tgid);
#else
	int error = drm_sched_job_init(&job->base, entity, NULL);
#endif
	if (error || !request->follows_other_ring || !awaited)
		return error;
	error = drm_sched_job_add_dependency(&job->base, dma_fence_get(awaited));
	if (error)
		drm_sched_job_cleanup(&job->base);
	return error;
}

static int submit_job(struct job_request *request)
{
	struct ring *ring = &rings[request->ring];
	struct job *job = kzalloc(sizeof(*job), GFP_KERNEL);
	struct dma_fence *fence = kzalloc(sizeof(*fence), GFP_KERNEL);
	int error = job && fence ? prepare_job(job, request) : -ENOMEM;
	if (error) {
		kfree(fence);
		kfree(job);
		return error;
	}
	job->hardware_fence = fence;
	job->duration_ns = request->duration_ns;
	job->releases_before = READ_ONCE(ring->releases);
	drm_sched_job_arm(&job->base);
	dma_fence_put(ring->latest);
	ring->latest = dma_fence_get(&job->base.s_fence->finished);
	request->context = ring->latest->context;
	request->seqno = ring->latest->seqno;
	atomic_inc(&live_jobs);
	drm_sched_entity_push_job(&job->base);
	return 0;
}

static int wait_for_jobs(unsigned int index)
{
	mutex_lock(&submission_lock);
	struct dma_fence *fence = dma_fence_get(rings[index].latest);
	mutex_unlock(&submission_lock);
	int error = fence ? dma_fence_wait(fence, true) : 0;
	dma_fence_put(fence);
	return error;
}

static void release_jobs(unsigned int index)
{
	struct ring *ring = &rings[index];
	spin_lock_irq(&ring->lock);
	ring->releases++;
	time_first_job(ring);
	spin_unlock_irq(&ring->lock);
}

static int start_ring(struct ring *ring, const char *name)
{
	const struct drm_sched_init_args arguments = {
		.ops = &backend,
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
		.num_rqs = DRM_SCHED_PRIORITY_COUNT,
#endif
		.credit_limit = JOBS_ON_HARDWARE,
		.timeout = MAX_SCHEDULE_TIMEOUT,
		.name = name,
		.dev = control.this_device,
	};
	struct drm_gpu_scheduler *scheduler = &ring->scheduler;
	spin_lock_init(&ring->fence_lock);
	spin_lock_init(&ring->lock);
	INIT_LIST_HEAD(&ring->on_hardware);
	hrtimer_init(&ring->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	ring->timer.function = finish_first_job;
	ring->hardware_context = dma_fence_context_alloc(1);
	int error = drm_sched_init(scheduler, &arguments);
	if (error)
		return error;
	error = drm_sched_entity_init(&ring->entity, DRM_SCHED_PRIORITY_NORMAL, &scheduler, 1,
				      NULL);
	if (error)
		drm_sched_fini(scheduler);
	return error;
}

static void stop_rings(int count)
{
	for (int i = 0; i < count; i++)
		release_jobs(i);
	while (atomic_read(&live_jobs))
		msleep(1);
	for (struct ring *ring = rings; ring < rings + count; ring++) {
		hrtimer_cancel(&ring->timer);
		dma_fence_put(ring->latest);
		drm_sched_entity_destroy(&ring->entity);
		drm_sched_fini(&ring->scheduler);
	}
	misc_deregister(&control);
}

static int __init load(void)
{
	int error = misc_register(&control);
	for (int i = 0; i < RINGS && !error; i++) {
		error = start_ring(&rings[i], ring_names[i]);
		if (error)
			stop_rings(i);
	}
	return error;
}

static void __exit unload(void)
{
	stop_rings(RINGS);
}

module_init(load);
module_exit(unload);
MODULE_DESCRIPTION("DRM scheduler jobs for the tests of gpuobs");
MODULE_LICENSE("Dual MIT/GPL");
