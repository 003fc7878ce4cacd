// SPDX-License-Identifier: MIT
/*
 * Asks the security modules whether an exec will set AT_SECURE, under which the
 * loader ignores LD_PRELOAD and says nothing. Safe after vfork().
 *
 * SELinux sets it on a change of domain that lacks the permission noatsecure, and
 * can be asked. AppArmor sets it for a confined process's Px, Cx and Ux rules, but
 * lets no process read which rule applies.
 */
#include "tree.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SELINUX "/sys/fs/selinux/"
#define OWN "/proc/thread-self/attr/"
#define LABEL_SIZE 256
#define PERMISSIVE_DOMAIN 1 /* AVD_FLAGS_PERMISSIVE */

/* Reads the first line of a file, having written @question to it unless that is NULL. */
static bool ask(const char *path, const char *question, char *answer)
{
	int fd = open(path, (question ? O_RDWR : O_RDONLY) | O_CLOEXEC);
	ssize_t length = -1;

	if (fd >= 0 && (!question || write(fd, question, strlen(question)) > 0))
		length = read(fd, answer, LABEL_SIZE - 1);
	if (fd >= 0)
		close(fd);
	answer[length > 0 ? length : 0] = '\0';
	answer[strcspn(answer, "\n")] = '\0';
	return *answer;
}

static bool ask_policy(const char *path, const char *source, const char *target, char *answer)
{
	char class[LABEL_SIZE], question[3 * LABEL_SIZE];

	if (!ask(SELINUX "class/process/index", NULL, class))
		return false;
	snprintf(question, sizeof(question), "%s %s %s", source, target, class);
	return ask(path, question, answer);
}

static bool find_next_domain(const char *path, const char *own, char *next)
{
	char file[LABEL_SIZE] = "";

	return ask(OWN "exec", NULL, next) ||
	       (getxattr(path, "security.selinux", file, sizeof(file) - 1) > 0 &&
		ask_policy(SELINUX "create", own, file, next));
}

/* This follows the kernel's selinux_bprm_creds_for_exec(). */
static enum ft_helper_fate under_selinux(const char *path)
{
	char own[LABEL_SIZE], next[LABEL_SIZE], bit[LABEL_SIZE], answer[LABEL_SIZE];
	unsigned long allowed, flags;

	if (!ask(SELINUX "enforce", NULL, answer) || *answer == '0')
		return FT_HELPER_KEPT;
	if (!ask(OWN "current", NULL, own) || !find_next_domain(path, own, next))
		return FT_HELPER_IN_DOUBT;
	if (!strcmp(own, next))
		return FT_HELPER_KEPT;
	if (!ask(SELINUX "class/process/perms/noatsecure", NULL, bit) ||
	    !ask_policy(SELINUX "access", own, next, answer))
		return FT_HELPER_IN_DOUBT;
	/* The permissions come first, and the flags last. Permissions are numbered from 1. */
	allowed = strtoul(answer, NULL, 16);
	flags = strtoul(strrchr(answer, ' ') ?: "", NULL, 16);
	if ((allowed << 1 >> strtoul(bit, NULL, 10) & 1) || (flags & PERMISSIVE_DOMAIN))
		return FT_HELPER_KEPT;
	/* Under no_new_privs, the policy may leave the domain as it is. */
	return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ? FT_HELPER_IN_DOUBT : FT_HELPER_DROPPED;
}

/* A container does not show the module's folder, and its one profile covers all that it starts. */
static bool is_under_apparmor(void)
{
	char label[LABEL_SIZE];

	return ask(OWN "apparmor/current", NULL, label) && !strstr(label, "unconfined") &&
	       !access("/sys/kernel/security/apparmor", F_OK);
}

enum ft_helper_fate ft_confinement_foresee(const char *path)
{
	return is_under_apparmor() ? FT_HELPER_IN_DOUBT : under_selinux(path);
}
