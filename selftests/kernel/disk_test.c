// SPDX-License-Identifier: MIT
/* Reserving colours loses no byte of anyone's file. Needs a disk of 16 MiB, for ext4. */
#include <linux/userfaultfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "disk.h"

#define SIZE (4 * MIB)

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
	remount_disk();
	EXPECT_EQ(0, bytes_other_than('P', map_file(must(open(FOLDER "/pinned", O_RDWR)), SIZE),
				      SIZE));
}

TEST_HARNESS_MAIN
