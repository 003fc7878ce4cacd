# SPDX-License-Identifier: MIT
# The alert rules for Prometheus.

INSTALL += install-alerts

.PHONY: install-alerts
install-alerts:
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/share/fixedtime monitoring/alerts.yml
