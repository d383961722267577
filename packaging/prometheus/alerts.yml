# Alerts on gputrace's metrics. Name this file under rule_files in prometheus.yml.
groups:
  - name: gputrace-findings
    rules:
      - alert: GputraceCrash
        expr: increase(gputrace_findings_total{kind="crash", severity="error"}[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: A GPU process crashed on {{ $labels.instance }}.
          description: The exporter's log and /report give the process, the cause and the stacks.

      - alert: GputraceMisuse
        expr: increase(gputrace_findings_total{kind=~"double-release|use-after-release|fork-after-init", severity="error"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A process on {{ $labels.instance }} misused a GPU runtime: {{ $labels.kind }}."
          description: The exporter's log and /report give the process and the stacks.

      - alert: GputraceStuck
        expr: |
          gputrace_findings_active{kind=~"deadlock|hang", severity!="note"}
            * on (job, instance, pid) group_left (container_id, workload_pod_uid, slurm_job_id, rank) gputrace_process_info
            and on (job, instance, pid) gputrace_process_running == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.comm }} (pid {{ $labels.pid }}) on {{ $labels.instance }} is stuck: {{ $labels.kind }} in {{ $labels.module }}."
          description: /report shows who waits for whom.

      # A cache that fills at the start grows too, so growth has to last.
      - alert: GputraceLeak
        expr: |
          gputrace_findings_active{kind=~"handle-leak|thread-leak|thread-growth|memory-growth", severity="warning"}
            * on (job, instance, pid) group_left (container_id, workload_pod_uid, slurm_job_id, rank) gputrace_process_info
            and on (job, instance, pid) gputrace_process_running == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.comm }} (pid {{ $labels.pid }}) on {{ $labels.instance }} leaks: {{ $labels.kind }} in {{ $labels.module }}."
          description: /report names the line.

  - name: gputrace-health
    rules:
      # The exporter is known by what it last served, so the job may have any name.
      - alert: GputraceDown
        expr: up == 0 and on (job, instance) last_over_time(gputrace_build_info[1d])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The exporter on {{ $labels.instance }} does not answer.

      - alert: GputraceLosingEvents
        expr: increase(gputrace_lost_events_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The exporter on {{ $labels.instance }} lost events, and may miss findings. Raise --ring-size.

      - alert: GputraceSeriesOmitted
        expr: gputrace_series_omitted > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: The exporter on {{ $labels.instance }} leaves processes off its page. Raise --max-series.

      - alert: GputraceStackTableFull
        expr: gputrace_stack_table_full == 1
        labels: { severity: warning }
        annotations:
          summary: The exporter on {{ $labels.instance }} has no room for new stacks. Restart it.

      - alert: GputraceWriteFailures
        expr: increase(gputrace_write_failures_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: The exporter on {{ $labels.instance }} could not write to its {{ $labels.output }}.
