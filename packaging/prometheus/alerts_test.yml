# promtool test rules packaging/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a single crash fires at once, and ends
    interval: 1m
    input_series:
      - { series: 'gputrace_findings_total{instance="a", kind="crash", severity="error"}', values: 0x4 1x20 }
      - { series: 'gputrace_findings_total{instance="restarted", kind="crash", severity="error"}', values: 3x4 0x20 }
    alert_rule_test:
      - { eval_time: 4m, alertname: GputraceCrash }
      - eval_time: 5m
        alertname: GputraceCrash
        exp_alerts:
          - exp_labels: { instance: a, kind: crash, severity: critical }
            exp_annotations:
              summary: A GPU process crashed on a.
              description: The exporter's log and /report give the process, the cause and the stacks.
      - { eval_time: 20m, alertname: GputraceCrash }

  - name: misuse fires, and a failed call does not
    interval: 1m
    input_series:
      - { series: 'gputrace_findings_total{instance="a", kind="double-release", severity="error"}', values: 0 1 }
      - { series: 'gputrace_findings_total{instance="a", kind="api-error", severity="note"}', values: 0 1 }
    alert_rule_test:
      - eval_time: 1m
        alertname: GputraceMisuse
        exp_alerts:
          - exp_labels: { instance: a, kind: double-release, severity: warning }
            exp_annotations:
              summary: "A process on a misused a GPU runtime: double-release."
              description: The exporter's log and /report give the process and the stacks.

  - name: a lasting leak fires with its job; a warm-up, a note and an ended process do not
    interval: 1m
    input_series:
      - { series: 'gputrace_process_info{instance="a", pid="1", comm="app", slurm_job_id="81", rank="3"}', values: 1x20 }
      - { series: 'gputrace_process_info{instance="a", pid="2", comm="app"}', values: 1x20 }
      - { series: 'gputrace_process_running{instance="a", pid="1", comm="app"}', values: 1x20 }
      - { series: 'gputrace_process_running{instance="a", pid="2", comm="app"}', values: 0x20 }
      - series: 'gputrace_findings_active{instance="a", pid="1", comm="app", kind="handle-leak", severity="warning", module="app"}'
        values: 1x20
      - series: 'gputrace_findings_active{instance="a", pid="1", comm="app", kind="memory-growth", severity="warning", module="app"}'
        values: 1x5 stale
      - series: 'gputrace_findings_active{instance="a", pid="1", comm="app", kind="thread-leak", severity="note", module="app"}'
        values: 1x20
      - series: 'gputrace_findings_active{instance="a", pid="2", comm="app", kind="handle-leak", severity="warning", module="app"}'
        values: 1x20
    alert_rule_test:
      - { eval_time: 5m, alertname: GputraceLeak }
      - eval_time: 10m
        alertname: GputraceLeak
        exp_alerts:
          - exp_labels:
              { instance: a, pid: 1, comm: app, kind: handle-leak, module: app, slurm_job_id: 81, rank: 3, severity: warning }
            exp_annotations:
              summary: "app (pid 1) on a leaks: handle-leak in app."
              description: /report names the line.

  - name: a hang fires until it clears
    interval: 1m
    input_series:
      - { series: 'gputrace_process_info{instance="a", pid="1", comm="app"}', values: 1x10 }
      - { series: 'gputrace_process_running{instance="a", pid="1", comm="app"}', values: 1x10 }
      - series: 'gputrace_findings_active{instance="a", pid="1", comm="app", kind="hang", severity="warning", module="app"}'
        values: 1x3 stale
      - series: 'gputrace_findings_active{instance="a", pid="1", comm="app", kind="hang", severity="note", module="app"}'
        values: _x4 1x6
    alert_rule_test:
      - eval_time: 2m
        alertname: GputraceStuck
        exp_alerts:
          - exp_labels: { instance: a, pid: 1, comm: app, kind: hang, module: app, severity: critical }
            exp_annotations:
              summary: "app (pid 1) on a is stuck: hang in app."
              description: /report shows who waits for whom.
      - { eval_time: 8m, alertname: GputraceStuck }

  - name: a silent exporter fires, and another job's target does not
    interval: 1m
    input_series:
      - { series: 'up{job="gpu", instance="a"}', values: 1 0x30 }
      - { series: 'gputrace_build_info{job="gpu", instance="a", version="1"}', values: 1 stale }
      - { series: 'up{job="node", instance="a"}', values: 1 0x30 }
    alert_rule_test:
      - { eval_time: 3m, alertname: GputraceDown }
      - eval_time: 30m
        alertname: GputraceDown
        exp_alerts:
          - exp_labels: { job: gpu, instance: a, severity: warning }
            exp_annotations: { summary: The exporter on a does not answer. }

  - name: each blind spot fires, and a healthy exporter stays quiet
    interval: 1m
    input_series:
      - { series: 'gputrace_lost_events_total{instance="a"}', values: 0x15 9x5 }
      - { series: 'gputrace_lost_events_total{instance="healthy"}', values: 9x20 }
      - { series: 'gputrace_series_omitted{instance="a"}', values: 9x20 }
      - { series: 'gputrace_series_omitted{instance="healthy"}', values: 0x15 9x5 }
      - { series: 'gputrace_stack_table_full{instance="a"}', values: 1x20 }
      - { series: 'gputrace_stack_table_full{instance="healthy"}', values: 0x20 }
      - { series: 'gputrace_write_failures_total{instance="a", output="log"}', values: 0x15 1x5 }
      - { series: 'gputrace_write_failures_total{instance="healthy", output="log"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 20m
        alertname: GputraceLosingEvents
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: "The exporter on a lost events, and may miss findings. Raise --ring-size." }
      - eval_time: 20m
        alertname: GputraceSeriesOmitted
        exp_alerts:
          - exp_labels: { instance: a, severity: info }
            exp_annotations: { summary: The exporter on a leaves processes off its page. Raise --max-series. }
      - eval_time: 20m
        alertname: GputraceStackTableFull
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: The exporter on a has no room for new stacks. Restart it. }
      - eval_time: 20m
        alertname: GputraceWriteFailures
        exp_alerts:
          - exp_labels: { instance: a, output: log, severity: warning }
            exp_annotations: { summary: The exporter on a could not write to its log. }
