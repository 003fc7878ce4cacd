// SPDX-License-Identifier: MIT
/*
 * Times pam_authenticate() for the users "a" and "b", each with a wrong password,
 * under the service "evidence" of a given folder. The output is that of rows.h.
 */
#include <security/pam_appl.h>
#include <string.h>

#define BATCH 50
#include "../leakage/rows.h"

static int answer(int count, const struct pam_message **prompts, struct pam_response **replies,
		  void *unused)
{
	(void)prompts;
	(void)unused;
	*replies = calloc((size_t)count, sizeof(**replies));
	if (!*replies)
		return PAM_BUF_ERR;
	(*replies)->resp = strdup("not the password");
	return PAM_SUCCESS;
}

int main(int argc, char **argv)
{
	static const struct pam_conv conversation = { .conv = answer };
	struct rows rows;

	if (argc != 3)
		errx(2, "usage: pam FOLDER SAMPLES");
	for (rows_open(&rows, argv[2]); rows_next_batch(&rows);) {
		for (int i = 0; i < BATCH; i++) {
			const char user[] = { (char)('a' + rows.batch[i].class), '\0' };
			pam_handle_t *handle;
			uint64_t start;
			int result;

			if (pam_start_confdir("evidence", user, &conversation, argv[1], &handle))
				errx(1, "PAM does not start");
			start = ft_x86_tsc();
			result = pam_authenticate(handle, 0);
			rows.batch[i].ticks = ft_x86_tsc() - start;
			if (result != PAM_AUTH_ERR)
				errx(1, "%s", pam_strerror(handle, result));
			pam_end(handle, result);
		}
	}
	return 0;
}
