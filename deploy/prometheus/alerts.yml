# These expect the job `fogward-agent` and a label `node` on each target, as in prometheus.yml.
# A critical alert means that a site may be unprotected. Tests: tests/deploy/alerts_test.yml.
groups:
  - name: fogward-protection
    rules:
      - alert: FogwardAgentDown
        expr: up{job="fogward-agent"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The agent on {{ $labels.node }} does not answer.
          action: Check that the gateway can be reached, then read the agent's log and restart it.

      - alert: FogwardNotScraped
        expr: absent(up{job="fogward-agent"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Prometheus has no agent to scrape, so it would not notice one that is down.
          action: List the gateways under a job named fogward-agent.

      # Counted, because a source's age stays 0 until its first record. Decoys are quiet by nature,
      # and a broker that never brought a flow may be there only to carry events.
      - alert: FogwardSourceSilent
        expr: |
          rate(fogward_source_records_total{outcome="read", source!="decoys"}[5m]) == 0
          unless fogward_source_records_total{outcome="read", source="mqtt"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has read nothing from {{ $labels.source }} for 15 minutes."
          action: Read the source's note in `fogward status`, and check whatever feeds it.

      - alert: FogwardNothingJudged
        expr: rate(fogward_reports_judged_total[5m]) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} has judged no flow for 15 minutes."
          action: Run `fogward doctor`, and see in `fogward status` which source should be reading.

      # `for` outlasts the window, so one burst, as in a flood that was then stopped, stays quiet.
      - alert: FogwardFlowsLost
        expr: |
          sum without (outcome) (rate(fogward_source_records_total{outcome="lost"}[5m])) > 0
          or label_replace(
            sum without (kind, reason) (
              rate(fogward_messages_lost_total{kind="flows", reason="gap"}[5m])
            ) > 0,
            "source", "mqtt", "", ""
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} keeps losing flows from {{ $labels.source }}."
          action: Look for a flood in `fogward sanctions`, and else at the CPU and the source's link.

      - alert: FogwardFirewallMismatch
        expr: fogward_firewall_in_step == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The kernel's rules on {{ $labels.node }} are not what the agent intends.
          action: Mend the nft error that `fogward status` shows. The agent tries again by itself.

      - alert: FogwardFirewallOverwritten
        expr: increase(fogward_firewall_repairs_total[30m]) > 3.5 # over 3, despite extrapolation
        labels: { severity: warning }
        annotations:
          summary: Another program keeps changing Fogward's table on {{ $labels.node }}.
          action: Find what runs `nft flush ruleset`, and have it flush only its own tables.

      # Against the node's own average, since an exposed site always has scanners under sanction.
      - alert: FogwardSanctionSurge
        expr: |
          sum without (action) (fogward_sanctions_active) >= 10
          and sum without (action) (fogward_sanctions_active)
            > 3 * sum without (action) (avg_over_time(fogward_sanctions_active[6h]))
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has {{ $value }} hosts under sanction, far more than usual."
          action: Read `fogward sanctions`. If the hosts are clean, run `fogward mode observe`.

      # An alert is raised once, so the rule holds it for long enough to be delivered.
      # `increase` misses one that came before the first scrape, which the second line catches.
      - alert: FogwardDeviceAlert
        expr: |
          increase(fogward_findings_total{level="alert"}[1h]) > 0
          or fogward_findings_total{level="alert"} > 0
            unless last_over_time(fogward_findings_total{level="alert"}[1d] offset 1h)
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has raised an alert of the kind {{ $labels.kind }}."
          action: Read it in `fogward status`. If it is normal, excuse it with `fogward expect`.

      # Held for an hour, so that a device which is sanctioned again and again is one alert.
      - alert: FogwardDeviceSanctioned
        expr: max_over_time(fogward_devices_sanctioned[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has sanctioned a device of its own site, which may be infected."
          action: See which in `fogward history`. Unplug it, or excuse it with `fogward expect`.

      # A limit of 0 is the operator's choice never to block a device.
      - alert: FogwardCapReached
        expr: fogward_cap_used >= (fogward_cap_limit > 0)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.node }} is at its cap on {{ $labels.cap }}, so attackers may pass."
          action: Read `fogward sanctions`. Release the clean hosts, and unplug infected devices.

  - name: fogward-upkeep
    rules:
      # An honest peer can fail a test for a while, until more labels come.
      - alert: FogwardPeerDistrusted
        expr: fogward_origins_distrusted > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} distrusts {{ $value }} of its peers."
          action: See who and why in `fogward peers`. Roll that peer back, or revoke its key.

      - alert: FogwardCertificateExpiring
        expr: (fogward_certificate_expiry_timestamp_seconds > 0) - time() < 30 * 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The key of {{ or $labels.node $labels.instance }} has under 30 days left.
          action: Run `fogward renew` for it where the CA is, and copy its folder to where it runs.

      - alert: FogwardSavesFailing
        expr: rate(fogward_store_errors_total[10m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} cannot save its state, so a restart would lose what is new."
          action: Free space in its state folder, and check that the disk is not read-only.

      - alert: FogwardAgentProblem
        expr: fogward_problems > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} guards on, but {{ $value }} of its parts have a problem."
          action: Read `fogward status`, which names each problem and what to do.
