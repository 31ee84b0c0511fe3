# Prometheus alert rules for Plait. They expect the scrape jobs of docs/monitoring.md.
groups:
  - name: plait
    rules:
      - alert: PlaitNoRouter
        expr: absent(plait_router_store_up)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Router answers. Running jobs go on, and no client is served.

      - alert: PlaitProcessDown
        expr: up{job=~"plait.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} does not answer."

      - alert: PlaitStoreAway
        expr: plait_router_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Router {{ $labels.instance }} cannot read the store, so it takes no new job."

      - alert: PlaitSubclusterDown
        expr: max by (subcluster) (plait_subcluster_up) == 0 unless max by (subcluster) (plait_subcluster_cordoned) == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No Router reaches {{ $labels.subcluster }}, and it is not cordoned."

      - alert: PlaitAgentSilent
        expr: min by (subcluster) (plait_subcluster_report_age_seconds) > 120 and max by (subcluster) (plait_subcluster_up) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The agent of {{ $labels.subcluster }} does not report, so routing works from old load."

      - alert: PlaitCallsGivenUp
        expr: sum by (instance) (rate(plait_router_unavailable_calls_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Router {{ $labels.instance }} keeps telling clients to try later."

      - alert: PlaitSlowReports
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(plait_router_call_seconds_bucket{call="getApplicationReport"}[5m]))) > 2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One status call in a hundred takes more than 2 s.

      - alert: PlaitPolicyDiffers
        expr: max(plait_router_policy_version) > min(plait_router_policy_version)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The Routers have different policy versions in force.

      - alert: PlaitNoGenerator
        expr: absent(plait_gpg_leading == 1)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No generator leads, so guarantees, tuning and clean-up have stopped.

      - alert: PlaitGuaranteeNotMet
        expr: plait_queue_memory_used_bytes < 0.8 * plait_queue_memory_guarantee_bytes and plait_queue_memory_waiting_bytes > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Queue {{ $labels.queue }} waits while it is well under its guarantee."

      - alert: PlaitContainerIdsClash
        expr: sum(increase(plait_amrmproxy_events_total{event="clash"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Two sub-clusters have the same epoch. `plait doctor` names them, and the cure.

      - alert: PlaitContainersLost
        expr: sum(increase(plait_amrmproxy_events_total{event="lost"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Jobs have lost their containers in a secondary. The proxies' logs name them.
