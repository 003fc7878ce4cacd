// SPDX-License-Identifier: MIT
/* Each ioctl and mapping of the device, with good requests and bad. */
#include "harness.h"

static const unsigned long commands[] = {
	FIXEDTIME_IOC_INFO,	 FIXEDTIME_IOC_ATTACH, FIXEDTIME_IOC_TAINT,
	FIXEDTIME_IOC_CLEANSE,	 FIXEDTIME_IOC_RANDOM, FIXEDTIME_IOC_KEYSTREAM,
	FIXEDTIME_IOC_EXCLUSIVE,
};

TEST(info_reports_the_abi_and_every_feature)
{
	struct fixedtime_info answer = info();

	EXPECT_EQ(FIXEDTIME_ABI_VERSION, answer.abi_version);
	EXPECT_EQ(2 * FIXEDTIME_FEATURE_FAULTS - 1, answer.features & 0xffff);
	EXPECT_EQ(SECOND, answer.signal_hold_cap_ns);
	EXPECT_EQ(20 * MS, answer.exit_hold_cap_ns);
	EXPECT_GT(answer.cleanse_ns, 0);
	EXPECT_STREQ(colouring_lacks(), status_text("missing_hooks"));
}

TEST(info_writes_nothing_past_a_shorter_structure)
{
	struct fixedtime_info answer = {
		.size = offsetof(struct fixedtime_info, signal_hold_cap_ns), .signal_hold_cap_ns = 7
	};

	ASSERT_EQ(0, call(open_device(), FIXEDTIME_IOC_INFO, &answer));
	EXPECT_NE(0, answer.features);
	EXPECT_EQ(7, answer.signal_hold_cap_ns);
}

TEST(a_longer_structure_is_accepted_if_its_tail_is_zero)
{
	uint32_t words[64] = { sizeof(words) };

	EXPECT_EQ(0, call(open_device(), FIXEDTIME_IOC_INFO, words));
}

TEST(every_ioctl_refuses_a_malformed_request)
{
	int fd = open_device();

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		EXPECT_EQ(-EFAULT, call(fd, commands[i], NULL));
		EXPECT_EQ(-EINVAL, call(fd, commands[i], (uint32_t[64]){ 4 }));
		EXPECT_EQ(-EINVAL, call(fd, commands[i], (uint32_t[64]){ 256, 1U << 31 }));
		EXPECT_EQ(-E2BIG, call(fd, commands[i], (uint32_t[64]){ 256, [63] = 1 }));
		EXPECT_EQ(-E2BIG, call(fd, commands[i], (uint32_t[64]){ UINT32_MAX }));
	}
	EXPECT_EQ(-ENOTTY, call_bare(fd, FIXEDTIME_IOC(0x1f)));
}

TEST(a_thread_and_a_descriptor_attach_once)
{
	struct link link = attach();

	EXPECT_EQ(1, status("threads"));
	EXPECT_EQ(-EBUSY, call_bare(link.fd, FIXEDTIME_IOC_ATTACH));
	EXPECT_EQ(-EBUSY, call_bare(open_device(), FIXEDTIME_IOC_ATTACH));
	EXPECT_EQ(0, join(spawn(_exit(call_bare(link.fd, FIXEDTIME_IOC_ATTACH) != -EBUSY))));
	detach(&link);
	EXPECT_EQ(0, status("threads"));
	EXPECT_EQ(0, call_bare(open_device(), FIXEDTIME_IOC_ATTACH));
}

TEST(exec_detaches_even_if_the_descriptor_lives_on)
{
	int fd = open_device();

	ASSERT_EQ(0, join(spawn(call_bare(fd, FIXEDTIME_IOC_ATTACH))));
	EXPECT_EQ(1, status("threads"));
	close(fd);

	fd = open_device();
	ASSERT_EQ(0, join(spawn(call_bare(fd, FIXEDTIME_IOC_ATTACH);
				must(execl("/usr/bin/true", "true", NULL)))));
	EXPECT_EQ(0, status("threads"));
	EXPECT_EQ(-EBUSY, call_bare(fd, FIXEDTIME_IOC_ATTACH));
}

static int map_error(int fd, size_t size, int flags, off_t offset)
{
	return mmap(NULL, size, PROT_READ, flags, fd, offset) == MAP_FAILED ? errno : 0;
}

TEST(only_whole_shared_pages_of_an_attached_descriptor_map)
{
	struct link link = attach();

	EXPECT_EQ(ENXIO, map_error(open_device(), PAGE, MAP_SHARED, 0));
	EXPECT_EQ(EINVAL, map_error(link.fd, PAGE, MAP_PRIVATE, 0));
	EXPECT_EQ(EINVAL, map_error(link.fd, 2 * PAGE, MAP_SHARED, 0));
	EXPECT_EQ(EINVAL, map_error(link.fd, PAGE, MAP_SHARED, 2 * PAGE));
	EXPECT_EQ(MAP_FAILED, mremap((void *)link.control, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
}

TEST(the_pages_do_not_survive_fork)
{
	struct link link = attach();

	EXPECT_EQ(SIGSEGV, WTERMSIG(join(spawn((void)link.counters->sequence))));
	EXPECT_EQ(SIGSEGV, WTERMSIG(join(spawn((void)link.control->phase))));
}

TEST(taint_makes_the_next_user_wait_for_a_cleanse)
{
	int64_t before = status("cleanse.lazy");

	pin(0);
	ASSERT_EQ(0, join(spawn(become(new_user());
				_exit(-call_bare(open_device(), FIXEDTIME_IOC_TAINT)))));
	EXPECT_GT(status("cleanse.lazy"), before);
}

TEST(cleanse_cleanses_at_once)
{
	int64_t before = status("cleanse.requested");

	ASSERT_EQ(0, call_bare(open_device(), FIXEDTIME_IOC_CLEANSE));
	EXPECT_EQ(before + 1, status("cleanse.requested"));
}

static int draw(void *buffer, uint64_t length)
{
	struct fixedtime_random request = { sizeof(request), 0, (uintptr_t)buffer, length };

	return call(open_device(), FIXEDTIME_IOC_RANDOM, &request);
}

TEST(random_gives_fresh_balanced_bytes)
{
	uint8_t first[FIXEDTIME_RANDOM_MAX], second[FIXEDTIME_RANDOM_MAX];
	int ones = 0, changes = 0;

	ASSERT_EQ(0, draw(first, sizeof(first)));
	ASSERT_EQ(0, draw(second, sizeof(second)));
	for (size_t i = 0; i < sizeof(first); i++) {
		ones += __builtin_popcount(first[i]);
		changes += __builtin_popcount(first[i] ^ second[i]);
	}
	/* Eight standard deviations of 32,768 fair bits. */
	EXPECT_LT(abs(ones - 16384), 724);
	EXPECT_LT(abs(changes - 16384), 724);
}

TEST(random_keeps_to_its_length)
{
	uint8_t bytes[FIXEDTIME_RANDOM_MAX + 1] = { 0 }, zeros[64] = { 0 };

	ASSERT_EQ(0, draw(bytes, 33));
	EXPECT_NE(0, memcmp(bytes + 17, zeros, 16));
	EXPECT_EQ(0, memcmp(bytes + 33, zeros, sizeof(zeros)));
	EXPECT_EQ(0, draw(NULL, 0));
	EXPECT_EQ(-EFAULT, draw(NULL, 1));
	EXPECT_EQ(-EINVAL, draw(bytes, sizeof(bytes)));
	EXPECT_EQ(-EINVAL, draw(bytes, 1ULL << 32));
}

/* RFC 8439: section 2.3.2, then appendix A.1, whose first two vectors are consecutive blocks. */
static const struct {
	struct fixedtime_keystream input;
	const char *stream;
} vectors[] = {
	{ { .key = { 0,	 1,  2,	 3,  4,	 5,  6,	 7,  8,	 9,  10, 11, 12, 13, 14, 15,
		     16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31 },
	    .counter = 1,
	    .nonce = { [3] = 0x09, [7] = 0x4a } },
	  "10f1e7e4d13b5915500fdd1fa32071c4c7d1f4c733c068030422aa9ac3d46c4e"
	  "d2826446079faa0914c2d705d98b02a2b5129cd1de164eb9cbd083e8a2503c4e" },
	{ { .counter = 0 },
	  "76b8e0ada0f13d90405d6ae55386bd28bdd219b8a08ded1aa836efcc8b770dc7"
	  "da41597c5157488d7724e03fb8d84a376a43b8f41518a11cc387b669b2ee6586"
	  "9f07e7be5551387a98ba977c732d080dcb0f29a048e3656912c6533e32ee7aed"
	  "29b721769ce64e43d57133b074d839d531ed1f28510afb45ace10a1f4b794d6f" },
	{ { .key = { [31] = 1 }, .counter = 1 },
	  "3aeb5224ecf849929b9d828db1ced4dd832025e8018b8160b82284f3c949aa5a"
	  "8eca00bbb4a73bdad192b5c42f73f2fd4e273644c8b36125a64addeb006c13a0" },
	{ { .key = { [1] = 0xff }, .counter = 2 },
	  "72d54dfbf12ec44b362692df94137f328fea8da73990265ec1bbbea1ae9af0ca"
	  "13b25aa26cb4a648cb9b9d1be65b2c0924a66c54d545ec1b7374f4872e99f096" },
	{ { .nonce = { [11] = 2 } },
	  "c2c64d378cd536374ae204b9ef933fcd1a8b2288b3dfa49672ab765b54ee27c7"
	  "8a970e0e955c14f3a88e741b97c286f75f8fc299e8148362fa198a39531bed6d" },
};

TEST(the_generator_matches_rfc_8439)
{
	for (size_t i = 0; i < ARRAY_SIZE(vectors); i++) {
		struct fixedtime_keystream request = vectors[i].input;
		size_t length = strlen(vectors[i].stream) / 2;
		uint8_t bytes[128];
		char text[2 * sizeof(bytes) + 1];

		request.output =
			(struct fixedtime_random){ sizeof(request), 0, (uintptr_t)bytes, length };
		ASSERT_EQ(0, call(open_device(), FIXEDTIME_IOC_KEYSTREAM, &request));
		for (size_t j = 0; j < length; j++)
			sprintf(text + 2 * j, "%02x", bytes[j]);
		EXPECT_STREQ(vectors[i].stream, text);
	}
}

TEST_HARNESS_MAIN
