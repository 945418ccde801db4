# A Ray cluster that reads the health of busy GPUs, and serves the metrics. No pod of it requests a
# GPU, or loads one. See docs/deploy.md for its two secrets.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: fleetbench
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
    secretName: fleetbench-ray
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      num-gpus: "0"
    labels:
      fleetbench/node: head
    template:
      spec:
        serviceAccountName: fleetbench
        containers:
          - name: ray-head
            image: fleetbench:cuda
            # The job runs in this pod, so only it has the store's keys and the webhook.
            envFrom:
              - secretRef: {name: fleetbench}
            env:
              - {name: FLEETBENCH_STORE, value: "s3://fleetbench/results"}
            resources:
              limits: {cpu: "2", memory: 8Gi}
            volumeMounts:
              - {name: metrics, mountPath: /metrics}
          # A new pod has no file, and its alerts would clear. This also follows an `accept`.
          - name: refresher
            image: fleetbench:cuda
            command: [sh, -c]
            args:
              - while true; do fleetbench report metrics --out /metrics/fleetbench.prom; sleep 900; done
            envFrom:
              - secretRef: {name: fleetbench}
            env:
              - {name: FLEETBENCH_STORE, value: "s3://fleetbench/results"}
            resources:
              limits: {cpu: "1", memory: 3Gi}
            volumeMounts:
              - {name: metrics, mountPath: /metrics}
          # Readings that only repeat would slow every report down.
          - name: pruner
            image: fleetbench:cuda
            command: [sh, -c]
            args:
              - while true; do fleetbench prune --older-than 2d --only-health; sleep 86400; done
            envFrom:
              - secretRef: {name: fleetbench}
            env:
              - {name: FLEETBENCH_STORE, value: "s3://fleetbench/results"}
            resources:
              limits: {cpu: "1", memory: 3Gi}
          # Serves the metrics' file.
          - name: exporter
            image: prom/node-exporter:v1.8.2
            args:
              - --collector.disable-defaults
              - --collector.textfile
              - --collector.textfile.directory=/metrics
            ports:
              - {name: fleetbench, containerPort: 9100}
            resources:
              limits: {cpu: 100m, memory: 128Mi}
            volumeMounts:
              - {name: metrics, mountPath: /metrics, readOnly: true}
        volumes:
          - {name: metrics, emptyDir: {}}
  # In each group, set `replicas` to the number of machines. A pod's name changes, so each takes its
  # machine's. They are privileged, to see GPUs that are other pods' and the Xids in the kernel's log.
  workerGroupSpecs:
    # NVIDIA's GPU Operator sets this label and makes this runtime class.
    - groupName: nvidia
      replicas: 2
      minReplicas: 0
      maxReplicas: 10000
      rayStartParams:
        num-cpus: "0"
        num-gpus: "0"
      labels:
        fleetbench/only: health
      template:
        spec:
          nodeSelector:
            nvidia.com/gpu.present: "true"
          affinity:  # one on each machine
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {ray.io/cluster: fleetbench, ray.io/node-type: worker}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
            - {key: fleetbench/drained, operator: Exists, effect: NoSchedule}
          runtimeClassName: nvidia
          containers:
            - name: ray-worker
              image: fleetbench:cuda
              securityContext: {privileged: true, runAsUser: 0}
              env:
                - name: FLEETBENCH_NODE
                  valueFrom:
                    fieldRef: {fieldPath: spec.nodeName}
                - {name: NVIDIA_VISIBLE_DEVICES, value: all}
              resources:
                limits: {cpu: "1", memory: 2Gi}
    # Set this label yourself: kubectl label node NAME fleetbench/gpu=navi4
    - groupName: navi4
      replicas: 2
      minReplicas: 0
      maxReplicas: 10000
      rayStartParams:
        num-cpus: "0"
        num-gpus: "0"
      labels:
        fleetbench/only: health
      template:
        spec:
          nodeSelector:
            fleetbench/gpu: navi4
          affinity:  # one on each machine
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {ray.io/cluster: fleetbench, ray.io/node-type: worker}
          tolerations:
            - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
            - {key: fleetbench/drained, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: fleetbench:rocm
              securityContext: {privileged: true, runAsUser: 0}
              env:
                - name: FLEETBENCH_NODE
                  valueFrom:
                    fieldRef: {fieldPath: spec.nodeName}
              resources:
                limits: {cpu: "1", memory: 2Gi}
