# SPDX-License-Identifier: MIT
# Prometheus alert rules for the metrics of "fixedtime status --prometheus".
# A service's processes share their budgets and come and go, so no alert names a process.
groups:
  - name: fixedtime
    rules:
      # A short budget can rise and fall again between two scrapes, which only the counter shows.
      - alert: FixedtimeBudgetRisen
        expr: >
          count without (pid) (
            fixedtime_budget_now_seconds > fixedtime_budget_seconds
            or increase(fixedtime_raises_total[10m]) > 0)
        labels:
          severity: warning
        annotations:
          summary: "The budget of [{{ $labels.interval }}] in {{ $labels.command }} has risen."
          description: >-
            Calls overran it, so all calls are slower for a while. Find what made the work slow.
            If that is here to stay, profile again.

      # With rise = no, nothing else tells of a budget that has become too short.
      - alert: FixedtimeCallsOverrun
        expr: >
          sum without (pid) (increase(fixedtime_overruns_total[1h])) > 10
          and sum without (pid) (increase(fixedtime_overruns_total[1h]))
            > 0.08 * sum without (pid) (increase(fixedtime_calls_total[1h]))
        labels:
          severity: critical
        annotations:
          summary: "Calls of [{{ $labels.interval }}] in {{ $labels.command }} keep overrunning."
          description: Each of them shows that its work was long. Raise the budget in the policy.

      - alert: FixedtimeRepliesUnheld
        expr: sum without (pid) (increase(fixedtime_unheld_total[10m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "Replies of [{{ $labels.interval }}] in {{ $labels.command }} may leave early."
          description: Hook a function of the thread that writes them, or hold them in nginx.

      - alert: FixedtimeCallsRefused
        expr: sum without (pid) (increase(fixedtime_refusals_total[10m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "Calls of [{{ $labels.interval }}] in {{ $labels.command }} are refused."
          description: The service's log says why they cannot be protected.

      - alert: FixedtimeHookPending
        expr: max without (pid) (fixedtime_hooks_pending) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A hook of [{{ $labels.interval }}] is live nowhere in {{ $labels.command }}."
          description: The service has not loaded that code. Check the hook's name.

      - alert: FixedtimeNeedsAttention
        expr: >
          count without (pid, level) (
            fixedtime_warnings > 0 or fixedtime_level{level="profiling"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.command }} has a warning, or is being profiled and is unprotected."
          description: Run "fixedtime status" on that host.
