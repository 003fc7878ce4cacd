// SPDX-License-Identifier: GPL-2.0
/* Stands in for page colouring on a kernel whose series or options rule it out; see Kbuild. */
#include "fixedtime.h"
#include "hook.h"

static int ft_colourless_init(void)
{
	ft_hook_missing(FT_LACKS);
	return 0;
}

static void ft_colourless_status(struct ft_report *report)
{
	unsigned long none = 0;

	ft_report_value(report, "colours.total", 1);
	ft_report_bits(report, "colours.reserved", &none, 1);
}

const struct ft_subsystem ft_colour_subsystem = {
	.init = ft_colourless_init,
	.status = ft_colourless_status,
};
