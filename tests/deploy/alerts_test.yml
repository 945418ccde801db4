# For `promtool test rules`. A healthy fleet raises nothing, and each fault its own alert alone.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 5m
tests:
  - name: healthy
    interval: 5m
    input_series:
      - {series: fleetbench_last_run_timestamp_seconds, values: 0x600}
      - {series: fleetbench_last_verified_timestamp_seconds, values: 0x600}
      - {series: fleetbench_last_health_timestamp_seconds, values: 0x600}
      - {series: fleetbench_verified_ratio, values: 0.99x600}
      - {series: fleetbench_damaged_files, values: 0x600}
      - {series: 'fleetbench_nodes{verdict="incomplete"}', values: 0x600}
      - {series: 'fleetbench_nodes{verdict="pass"}', values: 1x600}
      - {series: 'fleetbench_node_verdict{node="a",verdict="pass"}', values: 1x600}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 48h, exp_samples: []}
      - expr: count by (alertname) (ALERTS)
        eval_time: 50h
        exp_samples: [{labels: '{alertname="FleetbenchSilent"}', value: 1}]

  - name: faults
    interval: 5m
    input_series:
      - {series: fleetbench_last_run_timestamp_seconds, values: 0x2}
      - {series: fleetbench_damaged_files, values: 1x2}
      - {series: 'fleetbench_nodes{verdict="incomplete"}', values: 3x2}
      - {series: 'fleetbench_device_finding{severity="fail",kind="corruption",node="a",device_id="GPU-a",action="replace"}', values: 1x2}
      - {series: 'fleetbench_device_finding{severity="fail",kind="peer",node="b",device_id="GPU-b",action="inspect",cause_code="heat"}', values: 1x2}
      - {series: 'fleetbench_device_finding{severity="fail",kind="history",node="b",device_id="GPU-b",action="inspect",cause_code="heat"}', values: 1x2}
      - {series: 'fleetbench_device_finding{severity="fail",kind="health",node="c",device_id="GPU-c",action="configure"}', values: 1x2}
      - {series: 'fleetbench_device_finding{severity="fail",kind="health",node="head",exported_node="d",device_id="GPU-d",action="reset"}', values: 1x2}
      - {series: 'fleetbench_device_finding{severity="fail",kind="missing",node="e",device_id="GPU-e",action="inspect"}', values: 1x2}
      - {series: 'fleetbench_device_finding{severity="warn",kind="health",node="f",device_id="GPU-f",action="inspect"}', values: 1x2}
      - {series: 'fleetbench_device_finding{severity="fail",kind="fleet",node="g",device_id="GPU-g",sku="L4"}', values: 1x2}
      - {series: 'fleetbench_device_finding{severity="fail",kind="link",node="i",device_id="GPU-i",action="inspect"}', values: 1x2}
      - {series: 'fleetbench_device_finding{severity="fail",kind="fleet",node="h",device_id="GPU-h",sku="L4"}', values: 1x2}
    promql_expr_test:
      - expr: count by (alertname, node, severity) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="FleetbenchCorruption",node="a",severity="critical"}', value: 1}
          - {labels: '{alertname="FleetbenchSlowGpu",node="b",severity="warning"}', value: 1}
          - {labels: '{alertname="FleetbenchNodeFails",node="c",severity="warning"}', value: 1}
          - {labels: '{alertname="FleetbenchSickGpu",node="d",severity="critical"}', value: 1}
          - {labels: '{alertname="FleetbenchGpuVanished",node="e",severity="critical"}', value: 1}
          - {labels: '{alertname="FleetbenchBadLink",node="i",severity="critical"}', value: 1}
          - {labels: '{alertname="FleetbenchFleetMoved",severity="warning"}', value: 1}
          - {labels: '{alertname="FleetbenchNodesUntested",severity="info"}', value: 1}
          - {labels: '{alertname="FleetbenchStoreDamaged",severity="warning"}', value: 1}
    alert_rule_test:
      - alertname: FleetbenchSlowGpu
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, node: b, device_id: GPU-b, action: inspect, cause_code: heat}
            exp_annotations:
              summary: "GPU-b of b is slow (heat). Action: inspect."
              description: See `fleetbench report device GPU-b`.

  - name: tests fall behind, and the hourly readings stop after 30 hours
    interval: 5m
    input_series:
      - {series: fleetbench_last_run_timestamp_seconds, values: 0x600}
      - {series: fleetbench_verified_ratio, values: 0.8x600}
      - {series: fleetbench_last_health_timestamp_seconds, values: 0+300x360 108000x100}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5h, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 32h
        exp_samples: [{labels: '{alertname="FleetbenchFleetOverdue"}', value: 1}]
      - expr: count(ALERTS{alertname="FleetbenchHealthSilent"})
        eval_time: 34h
        exp_samples: [{labels: '{}', value: 1}]

  - name: no metrics
    interval: 5m
    input_series: []
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 25h, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 27h
        exp_samples: [{labels: '{alertname="FleetbenchMetricsMissing"}', value: 1}]
