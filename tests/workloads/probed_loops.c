/* Loops with known counts, built with pseudo probes. A test steps from one breakpoint to the next.
 */
#define OWN_FRAME __attribute__((noinline))

static volatile int total;

OWN_FRAME void rare(void)
{
	total += 5;
}

OWN_FRAME void step(int number)
{
	if (number % 3 == 0)
		rare();
	total++;
}

OWN_FRAME void repeat(int count)
{
#pragma clang loop unroll(disable)
	for (int i = 0; i < count; i++)
		step(i); /* planted: hot call */
}

OWN_FRAME void long_job(void)
{
	repeat(total + 60);
}

OWN_FRAME void short_job(void)
{
	repeat(total ? 12 : 0);
}

/* Its branches frame the others, since a range counts only between two records. */
OWN_FRAME void idle(void)
{
#pragma clang loop unroll(disable)
	for (volatile int i = 0; i < 4; i++)
		continue;
}

int main(void)
{
	__builtin_debugtrap();
	idle();
	long_job();
	short_job();
	idle();
	__builtin_debugtrap();
	return 0;
}
