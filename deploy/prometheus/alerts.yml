# For the file that `fleetbench submit --prometheus FILE` refreshes. The figures change once a run,
# so only the rule on missing metrics waits.
groups:
  - name: fleetbench
    rules:
      - alert: FleetbenchCorruption
        expr: fleetbench_device_regression{kind="corruption"} > 0
        labels: {severity: critical}
        annotations:
          summary: "A GPU of {{ $labels.node }} computes wrong results"
          description: "Drain the node, then see `fleetbench report device {{ $labels.device_id }}`."

      - alert: FleetbenchSlowGpu
        # One alert for a GPU that is slower than both its past and its peers.
        expr: min without (kind) (fleetbench_device_change_ratio{kind=~"history|peer"}) * -1 > 0
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.node }} is {{ $value | humanizePercentage }} slower"
          description: "See `fleetbench report device {{ $labels.device_id }}`."

      - alert: FleetbenchFleetMoved
        expr: fleetbench_device_regression{kind="fleet"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Many {{ $labels.sku }} changed together"
          description: "See `fleetbench report regressions`."

      - alert: FleetbenchNodeFails
        # A node with a regression has one of the alerts above.
        expr: fleetbench_node_verdict{verdict="fail"} unless on (node) fleetbench_device_regression
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} fails its tests"
          description: "See `fleetbench report nodes`."

      - alert: FleetbenchNodesUntested
        expr: fleetbench_nodes{verdict="incomplete"} > 0
        labels: {severity: info}
        annotations:
          summary: "Nodes with GPUs that have no recent verified result: {{ $value }}"
          description: "See `fleetbench report nodes`."

      - alert: FleetbenchSilent
        # Two nights, and an hour to spare.
        expr: time() - fleetbench_last_verified_timestamp_seconds > 49 * 3600
        labels: {severity: warning}
        annotations:
          summary: "No GPU has been verified for two nights"
          description: "Check the timer or the scheduled job, and `fleetbench runs`."

      - alert: FleetbenchMetricsMissing
        # A new head has no file until its first night.
        expr: absent(fleetbench_last_run_timestamp_seconds)
        for: 26h
        labels: {severity: warning}
        annotations:
          summary: "Prometheus sees no fleetbench metrics"
          description: "Check that the exporter serves the file of --prometheus."

      - alert: FleetbenchStoreDamaged
        expr: fleetbench_damaged_files > 0
        labels: {severity: warning}
        annotations:
          summary: "Damaged files in the store, which reports leave out: {{ $value }}"
          description: "`fleetbench runs` names them."
