# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a sub-cluster is down only if no Router reaches it, and nobody has cordoned it
    input_series:
      - { series: 'plait_subcluster_up{subcluster="lost",instance="a"}', values: 0x10 }
      - { series: 'plait_subcluster_up{subcluster="far",instance="a"}', values: 0x10 }
      - { series: 'plait_subcluster_up{subcluster="far",instance="b"}', values: 1x10 }
      - { series: 'plait_subcluster_up{subcluster="serviced",instance="a"}', values: 0x10 }
      - { series: 'plait_subcluster_cordoned{subcluster="serviced",instance="a"}', values: 1x10 }
    alert_rule_test:
      - alertname: PlaitSubclusterDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { subcluster: lost, severity: critical }
            exp_annotations: { summary: "No Router reaches lost, and it is not cordoned." }

  - name: a standby is no generator
    input_series:
      - { series: 'plait_gpg_leading{instance="a"}', values: 1x5 0x20 }
    alert_rule_test:
      - { alertname: PlaitNoGenerator, eval_time: 5m, exp_alerts: [] }
      - alertname: PlaitNoGenerator
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "No generator leads, so guarantees, tuning and clean-up have stopped." }
