"""Wraps the alerts for the Prometheus operator: `python -m tests.deploy.prometheus_rule`."""

import textwrap
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "deploy" / "prometheus"
RULE = FOLDER / "prometheusrule.yaml"
_HEAD = """\
# Made from alerts.yml by `python -m tests.deploy.prometheus_rule`, for the Prometheus operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fleetbench
  labels:
    release: kube-prometheus-stack  # that chart reads only what bears the name of its Helm release
spec:
"""


def manifest():
    return _HEAD + textwrap.indent((FOLDER / "alerts.yml").read_text(), "  ")


if __name__ == "__main__":
    RULE.write_text(manifest())
