// SPDX-License-Identifier: MIT
/* Seeded random requests, mappings and control pages. CONTRIBUTING.md has the knobs. */
#include <pthread.h>
#include <sys/resource.h>

#include "harness.h"

#define SLOTS 4
#define STEPS 300
#define LEAST_ROUNDS 6
#define CORE_COMMANDS 7
#define COLOUR_COMMANDS 0x20

struct tally {
	_Atomic long requests, accepted[CORE_COMMANDS], coloured, mapped;
};

static struct tally *tally;

/* Both threads use these and close them under each other. */
static _Atomic int descriptors[SLOTS];

static __thread unsigned short seed[3];
static __thread uint8_t scratch[2 * FIXEDTIME_RANDOM_MAX];
static __thread void *mappings[SLOTS];

static uint32_t below(uint32_t limit)
{
	return nrand48(seed) % limit;
}

/* Uniform numbers would never get past the first check. None points at live data. */
static uint64_t edgy(void)
{
	const uint64_t edges[] = { 0,	       0,	   0,	      1,
				   below(64),  PAGE,	   PAGE + 1,  (uintptr_t)scratch,
				   UINT32_MAX, 1ULL << 47, INT64_MAX, UINT64_MAX - below(PAGE) };

	return edges[below(ARRAY_SIZE(edges))];
}

static bool is_documented(int error)
{
	const int errors[] = {
		0, EINVAL, E2BIG, EFAULT, EBUSY, ENXIO, EPERM, EACCES, ENOTTY, EBADF
	};

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++)
		if (error == -errors[i])
			return true;
	return false;
}

/* Returns whether it attached the thread. */
static bool request(int fd)
{
	const uint32_t sizes[CORE_COMMANDS] = { sizeof(struct fixedtime_info),
						8,
						8,
						8,
						sizeof(struct fixedtime_random),
						sizeof(struct fixedtime_keystream),
						sizeof(struct fixedtime_exclusive) };
	uint32_t number = below(4)   ? below(CORE_COMMANDS)
			  : below(4) ? COLOUR_COMMANDS + below(3)
				     : below(0x100);
	uint64_t words[PAGE / 8 + 1] = { 0 };
	struct fixedtime_request header;
	int error;

	header.size = number < CORE_COMMANDS && below(4) ? sizes[number]
		      : below(4)			 ? 8 * below(12)
							 : (uint32_t)edgy();
	header.flags = below(4) ? 0 : 1U << (below(2) ? 0 : below(32));
	memcpy(words, &header, sizeof(header));
	for (int i = 1; i < 12 && below(8); i++)
		words[i] = edgy();

	error = call(fd, FIXEDTIME_IOC(number), below(16) ? words : (void *)edgy());
	if (number < COLOUR_COMMANDS && !is_documented(error))
		errx(1, "ioctl %u failed with %s", number, strerror(-error));
	tally->requests++;
	tally->coloured += !error && number >= COLOUR_COMMANDS;
	if (!error && number < CORE_COMMANDS)
		tally->accepted[number]++;
	return !error && FIXEDTIME_IOC(number) == FIXEDTIME_IOC_ATTACH;
}

static void remap(int fd, void **mapping)
{
	const off_t offsets[] = { FIXEDTIME_MMAP_COUNTERS, FIXEDTIME_MMAP_CONTROL,
				  FIXEDTIME_MMAP_CONTROL, 0x100000 + below(4) * PAGE,
				  edgy() & -PAGE };
	size_t size = below(8) ? PAGE : 2 * PAGE;
	char *address;

	if (*mapping)
		munmap(*mapping, PAGE);
	address =
		mmap(NULL, size, below(2) ? PROT_READ | PROT_WRITE : below(8),
		     below(8) ? MAP_SHARED : MAP_PRIVATE, fd, offsets[below(ARRAY_SIZE(offsets))]);
	*mapping = address == MAP_FAILED ? NULL : address;
	if (*mapping && size > PAGE)
		munmap(address + PAGE, size - PAGE);
	tally->mapped += !!*mapping;
}

/* Through a pipe, so that a page that cannot be written gives an error and no signal. */
static void scribble(void *mapping, const int ends[2])
{
	uint64_t words[sizeof(struct fixedtime_control) / 8];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = below(2) ? edgy() : (uint64_t)jrand48(seed);
	must(write(ends[1], words, sizeof(words)));
	(void)!read(ends[0], mapping, sizeof(words));
	(void)!read(ends[0], words, sizeof(words));
}

static void *take_steps(void *number)
{
	const int advice[] = { MADV_DONTNEED, MADV_DOFORK, MADV_WILLNEED, MADV_PAGEOUT };
	int ends[2], attached = 0;

	memcpy(seed, &number, sizeof(seed));
	must(pipe2(ends, O_NONBLOCK));
	for (int step = 0; step < STEPS; step++) {
		int slot = below(2) ? attached : below(SLOTS);
		int choice = below(100), fd = descriptors[slot];

		if (choice < 55) {
			attached = request(fd) ? slot : attached;
		} else if (choice < 75) {
			remap(fd, &mappings[slot]);
		} else if (choice < 85) {
			scribble(mappings[slot], ends);
		} else if (choice < 87) {
			int fresh = open_device();

			must(dup2(fresh, fd));
			close(fresh);
		} else if (choice < 92 && mappings[slot]) {
			mprotect(mappings[slot], PAGE, below(8));
			madvise(mappings[slot], PAGE, advice[below(ARRAY_SIZE(advice))]);
		} else if (choice < 95) {
			pin(below(2));
		} else if (choice < 99) {
			nap_ns(below(MS));
		} else {
			join(spawn(request(fd)));
		}
	}
	return NULL;
}

static void play_round(long number)
{
	pthread_t other;

	must(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ number % 3, number % 3 }));
	become(new_user());
	for (int slot = 0; slot < SLOTS; slot++)
		descriptors[slot] = open_device();
	pthread_create(&other, NULL, take_steps, (void *)(number * 2 * 2654435761 + 1));
	take_steps((void *)(number * 2 * 2654435761));
	pthread_join(other, NULL);
	if (number % 2)
		raise(SIGKILL);
}

/* Long holds and cleanses would only slow the rounds down. */
FIXTURE(brisk)
{
	uint64_t hold_cap, spin_cap;
};

FIXTURE_SETUP(brisk)
{
	self->hold_cap = change_setting("hold_cap_us", 1000);
	self->spin_cap = change_setting("spin_cap_us", 1000);
	change_setting("cleanse_pad_us", 10);
	if (has_colouring())
		change_setting("reserve_colours", knob("RANDOM_COLOURS", 0));
}

FIXTURE_TEARDOWN(brisk)
{
	change_setting("hold_cap_us", self->hold_cap);
	change_setting("spin_cap_us", self->spin_cap);
	change_setting("cleanse_pad_us", 0);
	if (has_colouring())
		change_setting("reserve_colours", 0);
}

/* scripts/vm fails the run if the kernel logs a warning. */
TEST_F_TIMEOUT(brisk, random_requests_get_documented_answers_and_harm_nothing, 86400)
{
	int64_t end = now_ns() + knob("RANDOM_SECONDS", 600) * SECOND;
	long first = knob("RANDOM_SEED", 1), number;

	tally = shared_memory(sizeof(*tally));
	for (number = first; number < first + LEAST_ROUNDS || now_ns() < end; number++) {
		if (join(spawn(play_round(number))) != (number % 2 ? SIGKILL : 0))
			errx(1, "a round failed; RANDOM_SEED=%ld starts with it", number);
	}
	TH_LOG("%ld rounds, %ld requests, %ld of colouring accepted, %ld mappings", number - first,
	       tally->requests, tally->coloured, tally->mapped);
	for (int command = 0; command < CORE_COMMANDS; command++)
		EXPECT_GT(tally->accepted[command], 0);
	EXPECT_GT(tally->mapped, 0);
	EXPECT_EQ(0, status("descriptors"));
}

TEST_HARNESS_MAIN
