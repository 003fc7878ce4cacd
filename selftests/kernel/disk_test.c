// SPDX-License-Identifier: MIT
/* Reserving colours loses no byte of anyone's file. Needs a disk of 16 MiB, for ext4. */
#include <linux/userfaultfd.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "colours.h"

#define DISK "/dev/vda"
#define FOLDER "/run/disk"
#define SIZE (4 * MIB)
#define CHUNK (64 * PAGE)

static void mount_disk(void)
{
	must(mount(DISK, FOLDER, "ext4", 0, NULL));
}

FIXTURE(ext4){};
FIXTURE_SETUP(ext4)
{
	change_setting("reserve_colours", 0);
	ASSERT_EQ(0, system("mkfs.ext4 -qF -b 4096 " DISK " >/dev/null 2>&1"));
	mkdir(FOLDER, 0755);
	mount_disk();
}
FIXTURE_TEARDOWN(ext4)
{
	umount2(FOLDER, MNT_DETACH);
}

static char *filled(size_t size, char letter)
{
	return memset(shared_memory(size), letter, size);
}

/* In one write, so that the filesystem uses large folios if it can. */
static int make_file(const char *path, size_t size)
{
	int file = must(open(path, O_RDWR | O_CREAT, 0600));

	if (write(file, filled(size, 0), size) != size || fsync(file))
		err(1, "%s", path);
	return file;
}

static char *map_file(int file, size_t size)
{
	return must(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
}

static size_t bytes_other_than(char letter, const char *bytes, size_t size)
{
	size_t count = 0;

	while (size--)
		count += bytes[size] != letter;
	return count;
}

/* Whoever reads @memory waits, until it is supplied through the descriptor. */
static int withhold(void *memory)
{
	struct uffdio_register range = { .range = { (uintptr_t)memory, SIZE },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	int gate = must(syscall(SYS_userfaultfd, 0));

	must(ioctl(gate, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	must(ioctl(gate, UFFDIO_REGISTER, &range));
	return gate;
}

/*
 * A slow direct read into a mapped file pins its pages, which are written back
 * and so clean when the data lands. Here the transfer waits for its source, and a
 * child reserves the colours meanwhile.
 */
static void write_through_a_lasting_pin(void)
{
	char *late = must(mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	int file = make_file(FOLDER "/pinned", SIZE), gate = withhold(late);
	struct iovec from = { late, SIZE }, to = { map_file(file, SIZE), SIZE };
	pid_t reserver = spawn({
		struct uffdio_copy supply = { .dst = (uintptr_t)late,
					      .src = (uintptr_t)filled(SIZE, 'P'),
					      .len = SIZE };

		must(read(gate, &(struct uffd_msg){}, sizeof(struct uffd_msg)));
		must(fsync(file));
		reserve_colours(4);
		nap_ns(500 * MS);
		must(ioctl(gate, UFFDIO_COPY, &supply));
	});

	close(gate);
	if (process_vm_writev(getpid(), &from, 1, &to, 1, 0) != SIZE || join(reserver))
		errx(1, "the transfer failed");
	must(fsync(file));
}

TEST_F(ext4, a_write_through_a_pinned_page_reaches_the_disk)
{
	ASSERT_EQ(0, join(spawn(write_through_a_lasting_pin())));
	must(umount(FOLDER));
	mount_disk();
	EXPECT_EQ(0, bytes_other_than('P', map_file(must(open(FOLDER "/pinned", O_RDWR)), SIZE),
				      SIZE));
}

struct writers {
	bool done;
	_Atomic long checked;
};

/* Data goes from one mapped file to another by direct I/O, and is then read back from the disk. */
static void write_and_verify(const char *one, const char *other, volatile struct writers *writers)
{
	int first = make_file(one, CHUNK), second = make_file(other, CHUNK);
	int direct_first = must(open(one, O_RDWR | O_DIRECT));
	int direct_second = must(open(other, O_RDWR | O_DIRECT));
	char *source = map_file(first, CHUNK), *target = map_file(second, CHUNK);
	char *seen = shared_memory(CHUNK);

	for (char letter = 1; !writers->done; letter++, writers->checked++) {
		memset(source, letter, CHUNK);
		must(pread(direct_first, target, CHUNK, 0));
		must(fsync(second));
		must(pread(direct_second, seen, CHUNK, 0));
		if (bytes_other_than(letter, seen, CHUNK))
			errx(1, "%s has lost data", other);
		nap_ns(10 * MS);
	}
}

TEST_F_TIMEOUT(ext4, mapped_and_direct_writers_lose_nothing_beside_reservations, 7200)
{
	volatile struct writers *writers = shared_memory(sizeof(*writers));
	pid_t one = spawn(write_and_verify(FOLDER "/a", FOLDER "/b", writers));
	pid_t other = spawn(write_and_verify(FOLDER "/c", FOLDER "/d", writers));
	long reservations = knob("RESERVATIONS", 1);

	for (long i = 0; i < reservations; i++) {
		long before = writers->checked;

		change_setting("reserve_colours", 0);
		reserve_colours(4);
		for (int waited = 0; waited < 1000 && writers->checked < before + 2; waited++)
			nap_ns(10 * MS);
	}
	writers->done = true;
	EXPECT_EQ(0, join(one));
	EXPECT_EQ(0, join(other));
	TH_LOG("%ld reservations beside %ld verified copies", reservations, writers->checked);
	EXPECT_GE(writers->checked, 2 * reservations);
}

TEST_HARNESS_MAIN
