#include "capture/parking.h"

static volatile struct parking_place *place_of(const struct programs *programs, __u32 tid)
{
	return &programs->parking[tid % PARKING_PLACES];
}

void parking_assign(const struct programs *programs, __u32 tid, __u64 introduced_ns)
{
	volatile struct parking_place *place = place_of(programs, tid);
	if (place->tid && place->tid != tid)
		return;
	place->tid = tid;
	place->introduced_ns = introduced_ns;
}

void parking_release(const struct programs *programs, __u32 tid)
{
	volatile struct parking_place *place = place_of(programs, tid);
	if (place->tid == tid)
		place->tid = place->introduced_ns = 0;
}

bool parking_read(const struct programs *programs, __u32 tid, struct parked_return *parked_out)
{
	volatile struct parking_place *place = place_of(programs, tid);
	__u64 start_ns = __atomic_load_n(&place->parked.start_ns, __ATOMIC_ACQUIRE);
	*parked_out = place->parked;
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	bool is_whole = STORES_KEEP_ORDER ? start_ns == place->parked.start_ns
					  : parked_check(parked_out) == place->check;
	return place->tid == tid && start_ns && is_whole;
}
