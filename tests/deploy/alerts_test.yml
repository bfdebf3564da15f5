# For `promtool test rules`. Each case lists every alert that fires, so the
# nodes beside the one in trouble show what must not.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: an agent that is down, and not one that restarts, nor another job
    interval: 1m
    input_series:
      - { series: 'up{job="fogward-agent", node="dead"}', values: 1 0x9 }
      - { series: 'up{job="fogward-agent", node="restarts"}', values: 1 0 0 1x7 }
      - { series: 'up{job="fogward-generator"}', values: 0x10 }
    promql_expr_test:
      - expr: &firing count by (alertname, node, source, cap, kind) (ALERTS{alertstate="firing"})
        eval_time: 2m
      - expr: *firing
        eval_time: 9m
        exp_samples: [{ labels: '{alertname="FogwardAgentDown", node="dead"}', value: 1 }]

  - name: agents under another job's name
    interval: 1m
    input_series:
      - { series: 'up{job="gateways"}', values: 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m }
      - expr: *firing
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="FogwardNotScraped"}', value: 1 }]

  - name: sources that stop or never start, and not decoys, a pause or an unused broker
    interval: 1m
    input_series:
      - &scraped { series: 'up{job="fogward-agent"}', values: 1x70 }
      - series: fogward_source_records_total{node="stops", source="mqtt", outcome="read"}
        values: 0+9x5 45x20
      - series: fogward_source_records_total{node="never", source="netflow", outcome="read"}
        values: 0x25
      - series: fogward_source_records_total{node="fine", source="conntrack", outcome="read"}
        values: 0+9x5 45x10 54+9x10
      - series: fogward_source_records_total{node="fine", source="conntrack", outcome="lost"}
        values: 0x25
      - series: fogward_source_records_total{node="fine", source="mqtt", outcome="read"}
        values: 0x25
      - series: fogward_source_records_total{node="fine", source="decoys", outcome="read"}
        values: 1x25
    promql_expr_test:
      - { expr: *firing, eval_time: 10m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="FogwardSourceSilent", node="stops", source="mqtt"}', value: 1 }
          - { labels: '{alertname="FogwardSourceSilent", node="never", source="netflow"}', value: 1 }

  - name: a node that judges nothing, and not one whose counter was reset
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_reports_judged_total{node="blind"}', values: 0x20 }
      - { series: 'fogward_reports_judged_total{node="restarts"}', values: 900+1x5 0+1x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="FogwardNothingJudged", node="blind"}', value: 1 }]

  - name: lasting loss, once for a source, and not one burst or a late start
    interval: 1m
    input_series:
      - *scraped
      - series: fogward_source_records_total{node="full", source="mqtt", outcome="lost"}
        values: 0+50x20
      - series: fogward_messages_lost_total{node="full", kind="flows", reason="gap"}
        values: 0+1x20
      - series: fogward_messages_lost_total{node="gaps", kind="flows", reason="gap"}
        values: 0+1x20
      - series: fogward_source_records_total{node="burst", source="conntrack", outcome="lost"}
        values: 0x7 90000x12
      - series: fogward_messages_lost_total{node="late", kind="flows", reason="joined_late"}
        values: 0+1x20
    promql_expr_test:
      - { expr: *firing, eval_time: 10m }
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="FogwardFlowsLost", node="full", source="mqtt"}', value: 1 }
          - { labels: '{alertname="FogwardFlowsLost", node="gaps", source="mqtt"}', value: 1 }

  - name: a firewall that stays wrong or is flushed again and again, and not a few reloads
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_firewall_in_step{node="broken"}', values: 1 0x30 }
      - { series: 'fogward_firewall_in_step{node="reloaded"}', values: 1x29 0 1 }
      - { series: 'fogward_firewall_repairs_total{node="reloaded"}', values: 0x26 1 2 3 3 }
      - { series: 'fogward_firewall_repairs_total{node="flushed"}', values: 0x26 1 2 3 4 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m }
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="FogwardFirewallMismatch", node="broken"}', value: 1 }
          - { labels: '{alertname="FogwardFirewallOverwritten", node="flushed"}', value: 1 }

  - name: a surge, and not a site that is always busy, a few hosts or a new node
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_sanctions_active{node="surge", action="block"}', values: 1x59 5x9 }
      - { series: 'fogward_sanctions_active{node="surge", action="rate_limit"}', values: 0x59 7x9 }
      - { series: 'fogward_sanctions_active{node="busy", action="block"}', values: 40x59 80x9 }
      - { series: 'fogward_sanctions_active{node="few", action="block"}', values: 0x59 9x9 }
      - { series: 'fogward_sanctions_active{node="new", action="block"}', values: _x58 0 30x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 61m }
      - expr: *firing
        eval_time: 62m
        exp_samples: [{ labels: '{alertname="FogwardSanctionSurge", node="surge"}', value: 1 }]
    alert_rule_test:
      - alertname: FogwardSanctionSurge
        eval_time: 62m
        exp_alerts:
          - exp_labels: { node: surge, severity: warning }
            exp_annotations:
              summary: surge has 12 hosts under sanction, far more than usual.
              action: Read `fogward sanctions`. If the hosts are clean, run `fogward mode observe`.

  - name: a cap that is reached, and not one with room or one of zero
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_cap_used{node="full", cap="blocked_devices"}', values: 9 10x5 }
      - { series: 'fogward_cap_limit{node="full", cap="blocked_devices"}', values: 10x6 }
      - { series: 'fogward_cap_used{node="full", cap="outside_records"}', values: 9999x6 }
      - { series: 'fogward_cap_limit{node="full", cap="outside_records"}', values: 10000x6 }
      - { series: 'fogward_cap_used{node="gentle", cap="blocked_devices"}', values: 0x6 }
      - { series: 'fogward_cap_limit{node="gentle", cap="blocked_devices"}', values: 0x6 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m }
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="FogwardCapReached", node="full", cap="blocked_devices"}', value: 1 }

  - name: lasting distrust, and not a passing doubt
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_origins_distrusted{node="wary"}', values: 1x20 }
      - { series: 'fogward_origins_distrusted{node="unsure"}', values: 1x9 0 1x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m }
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="FogwardPeerDistrusted", node="wary"}', value: 1 }]

  - name: keys with 29 days left or none, and not one with 31 or a node without
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_certificate_expiry_timestamp_seconds{node="soon"}', values: 2505600x9 }
      - { series: 'fogward_certificate_expiry_timestamp_seconds{node="past"}', values: 1x9 }
      - { series: 'fogward_certificate_expiry_timestamp_seconds{node="later"}', values: 2678400x9 }
      - { series: 'fogward_certificate_expiry_timestamp_seconds{node="alone"}', values: 0x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="FogwardCertificateExpiring", node="soon"}', value: 1 }
          - { labels: '{alertname="FogwardCertificateExpiring", node="past"}', value: 1 }

  - name: an aggregator's key, which has no node to go by
    interval: 1m
    input_series:
      - { series: 'fogward_certificate_expiry_timestamp_seconds{instance="hub:9480"}', values: 1x9 }
    alert_rule_test:
      - alertname: FogwardCertificateExpiring
        eval_time: 9m
        exp_alerts:
          - exp_labels: { instance: "hub:9480", severity: warning }
            exp_annotations:
              summary: The key of hub:9480 has under 30 days left.
              action: Run `fogward renew` for it where the CA is, and copy its folder to where it runs.

  - name: saves that keep failing, and not one that failed once
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_store_errors_total{node="full"}', values: 0+1x20 }
      - { series: 'fogward_store_errors_total{node="once"}', values: 0x9 1x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 18m
        exp_samples: [{ labels: '{alertname="FogwardSavesFailing", node="full"}', value: 1 }]

  - name: a problem that lasts, and not a port that was taken for a moment
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_problems{node="damaged"}', values: 1x9 }
      - { series: 'fogward_problems{node="brief"}', values: 0x4 1 1 0x3 }
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{ labels: '{alertname="FogwardAgentProblem", node="damaged"}', value: 1 }]

  - name: an alert about a device, for an hour, and not a note or a sanction
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_findings_total{node="a", kind="beacon", level="alert"}', values: 0 0 1x68 }
      - { series: 'fogward_findings_total{node="a", kind="upload", level="note"}', values: 0+1x70 }
      - { series: 'fogward_findings_total{node="a", kind="scan", level="sanction"}', values: 0+1x70 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m }
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="FogwardDeviceAlert", node="a", kind="beacon"}', value: 1 }
      - { expr: *firing, eval_time: 70m }

  - name: an alert that came before the first scrape, and not an old one after a gap in the scrapes
    interval: 1m
    input_series:
      - { series: 'up{job="fogward-agent", node="a"}', values: 1x200 }
      - { series: 'fogward_findings_total{node="new", kind="beacon", level="alert"}', values: _x120 1x80 }
      - { series: 'fogward_findings_total{node="gap", kind="beacon", level="alert"}', values: 1x20 _x90 1x90 }
    promql_expr_test:
      - expr: *firing
        eval_time: 120m
        exp_samples:
          - { labels: '{alertname="FogwardDeviceAlert", node="new", kind="beacon"}', value: 1 }
      - { expr: *firing, eval_time: 185m }

  - name: one sanctioned device, from the first scrape that shows it, and not an outside host
    interval: 1m
    input_series:
      - *scraped
      - { series: 'fogward_devices_sanctioned{node="infected"}', values: 1x4 0x65 }
      - { series: 'fogward_devices_sanctioned{node="exposed"}', values: 0x70 }
      - { series: 'fogward_sanctions_active{node="exposed", action="block"}', values: 3x70 }
    promql_expr_test:
      - expr: *firing
        eval_time: 0m
        exp_samples: &infected
          - { labels: '{alertname="FogwardDeviceSanctioned", node="infected"}', value: 1 }
      - { expr: *firing, eval_time: 30m, exp_samples: *infected }
      - { expr: *firing, eval_time: 70m }
