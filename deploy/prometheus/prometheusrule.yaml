# Made from alerts.yml by `python -m tests.deploy.prometheus_rule`, for the Prometheus operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fleetbench
  labels:
    release: kube-prometheus-stack  # that chart reads only what bears the name of its Helm release
spec:
  # For the file that `fleetbench submit --prometheus FILE` refreshes. The figures change once a run,
  # so only the rules on missing metrics and on a backlog wait.
  groups:
    - name: fleetbench
      rules:
        # A scrape that adds a `node` of its own moves the GPU's to `exported_node`.
        - record: fleetbench:failure
          expr: >-
            label_replace(fleetbench_device_finding{severity="fail"},
            "node", "$1", "exported_node", "(.+)")

        - alert: FleetbenchCorruption
          expr: >-
            sum by (node, device_id, action, cause_code) (
            fleetbench:failure{kind="corruption"})
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.device_id }} of {{ $labels.node }} computes wrong results ({{ $labels.cause_code }}).
              Action: {{ $labels.action }}.
            description: "See `fleetbench report device {{ $labels.device_id }}`."

        - alert: FleetbenchGpuVanished
          expr: >-
            sum by (node, device_id, action, cause_code) (
            fleetbench:failure{kind="missing"})
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.device_id }} of {{ $labels.node }} is gone ({{ $labels.cause_code }}).
              Action: {{ $labels.action }}.
            description: "See `fleetbench report device {{ $labels.device_id }}`."

        - alert: FleetbenchSickGpu
          expr: >-
            sum by (node, device_id, action, cause_code) (
            fleetbench:failure{kind=~"health|failure|intermittent", action=~"replace|reset|inspect"})
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.device_id }} of {{ $labels.node }} is sick ({{ $labels.cause_code }}).
              Action: {{ $labels.action }}.
            description: "See `fleetbench report device {{ $labels.device_id }}`."

        - alert: FleetbenchBadLink
          expr: >-
            sum by (node, device_id, action, cause_code) (
            fleetbench:failure{kind="link", action=~"replace|reset|inspect"})
          labels: {severity: critical}
          annotations:
            summary: >-
              {{ $labels.device_id }} of {{ $labels.node }} has a bad link ({{ $labels.cause_code }}).
              Action: {{ $labels.action }}.
            description: "See `fleetbench report device {{ $labels.device_id }}`."

        - alert: FleetbenchSlowGpu
          expr: >-
            sum by (node, device_id, action, cause_code) (
            fleetbench:failure{kind=~"history|peer|reference"})
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.device_id }} of {{ $labels.node }} is slow ({{ $labels.cause_code }}).
              Action: {{ $labels.action }}.
            description: "See `fleetbench report device {{ $labels.device_id }}`."

        - alert: FleetbenchFleetMoved
          expr: >-
            sum by (sku, action, cause_code) (
            fleetbench:failure{kind="fleet"})
          labels: {severity: warning}
          annotations:
            summary: >-
              Many {{ $labels.sku }} slowed together ({{ $labels.cause_code }}).
              Action: {{ $labels.action }}.
            description: "See `fleetbench report findings`."

        - alert: FleetbenchNodeFails
          # All that the alerts above leave, such as a power cap, or a kind that is added later.
          expr: >-
            sum by (node, device_id, action, cause_code) (
            fleetbench:failure{kind!~"corruption|missing|history|peer|reference|fleet"} unless
            fleetbench:failure{kind=~"health|failure|intermittent|link", action=~"replace|reset|inspect"})
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.device_id }} of {{ $labels.node }} fails its tests ({{ $labels.cause_code }}).
              Action: {{ $labels.action }}.
            description: "See `fleetbench report device {{ $labels.device_id }}`."

        - alert: FleetbenchNodesUntested
          expr: fleetbench_nodes{verdict="incomplete"} > 0
          labels: {severity: info}
          annotations:
            summary: "Nodes with GPUs that have no recent verified result: {{ $value }}"
            description: "See `fleetbench report nodes`."

        - alert: FleetbenchFleetOverdue
          # A few nodes are always in a long job or in repair. A twentieth means that tests fall behind.
          expr: fleetbench_verified_ratio < 0.95
          for: 6h
          labels: {severity: warning}
          annotations:
            summary: "Only {{ $value | humanizePercentage }} of GPUs were verified within --max-age"
            description: >-
              `fleetbench_node_overdue` names the nodes. See whether the runs' holds get their turn.

        - alert: FleetbenchHealthSilent
          # Only where health has been read regularly.
          expr: >-
            time() - fleetbench_last_health_timestamp_seconds > 3 * 3600 and
            changes(fleetbench_last_health_timestamp_seconds[3d]) >= 24
          labels: {severity: warning}
          annotations:
            summary: "The health of no GPU has been read for three hours"
            description: "Check the hourly job and the standing workers, and `fleetbench runs`."

        - alert: FleetbenchSilent
          # Two nights, and an hour to spare.
          expr: time() - fleetbench_last_verified_timestamp_seconds > 49 * 3600
          labels: {severity: warning}
          annotations:
            summary: "No GPU has been verified for two nights"
            description: "Check the timer or the scheduled job, and `fleetbench runs`."

        - alert: FleetbenchMetricsMissing
          # A new store has no file until its first night.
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
