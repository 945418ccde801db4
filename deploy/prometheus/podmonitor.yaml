# For the Prometheus operator: scrapes the exporter in the pod of KubeRay's head.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fleetbench
  labels:
    release: kube-prometheus-stack  # that chart reads only what bears the name of its Helm release
spec:
  selector:
    matchLabels:
      ray.io/cluster: fleetbench
      ray.io/node-type: head
  podMetricsEndpoints:
    # `node` must stay the GPU's node, and not become the head's.
    - {port: fleetbench, honorLabels: true}
