# For `promtool test rules`. A healthy fleet raises nothing, and each fault its own alert alone.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 5m
tests:
  - name: healthy
    interval: 5m
    input_series:
      - {series: fleetbench_last_run_timestamp_seconds, values: 0x600}
      - {series: fleetbench_last_verified_timestamp_seconds, values: 0x600}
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
      - {series: 'fleetbench_node_verdict{node="a",verdict="fail"}', values: 1x2}
      - {series: 'fleetbench_node_verdict{node="b",verdict="fail"}', values: 1x2}
      - {series: 'fleetbench_node_verdict{node="c",verdict="fail"}', values: 1x2}
      - {series: 'fleetbench_device_regression{kind="corruption",node="a",device_id="GPU-a"}', values: 1x2}
      - {series: 'fleetbench_device_regression{kind="peer",node="b",device_id="GPU-b"}', values: 1x2}
      - {series: 'fleetbench_device_regression{kind="fleet",sku="L4"}', values: 2x2}
      - {series: 'fleetbench_device_change_ratio{kind="peer",node="b",device_id="GPU-b"}', values: -0.17x2}
      - {series: 'fleetbench_device_change_ratio{kind="history",node="b",device_id="GPU-b"}', values: -0.1x2}
    promql_expr_test:
      - expr: count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="FleetbenchCorruption",node="a"}', value: 1}
          - {labels: '{alertname="FleetbenchSlowGpu",node="b"}', value: 1}
          - {labels: '{alertname="FleetbenchNodeFails",node="c"}', value: 1}
          - {labels: '{alertname="FleetbenchFleetMoved"}', value: 1}
          - {labels: '{alertname="FleetbenchNodesUntested"}', value: 1}
          - {labels: '{alertname="FleetbenchStoreDamaged"}', value: 1}
    alert_rule_test:
      - alertname: FleetbenchSlowGpu
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, node: b, device_id: GPU-b}
            exp_annotations:
              summary: A GPU of b is 17% slower
              description: See `fleetbench report device GPU-b`.

  - name: no metrics
    interval: 5m
    input_series: []
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 25h, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 27h
        exp_samples: [{labels: '{alertname="FleetbenchMetricsMissing"}', value: 1}]
