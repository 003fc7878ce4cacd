/* SPDX-License-Identifier: MIT */
/* A fresh ext4 on the guest's disk, with no colour reserved. */
#ifndef KSELFTEST_DISK_H
#define KSELFTEST_DISK_H

#include <sys/mount.h>
#include <sys/stat.h>

#include "colours.h"

#define DISK "/dev/vda"
#define FOLDER "/run/disk"

static inline void mount_disk(void)
{
	must(mount(DISK, FOLDER, "ext4", 0, NULL));
}

/* Whatever is read after this comes from the disk. */
static inline void remount_disk(void)
{
	must(umount(FOLDER));
	mount_disk();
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

#endif
