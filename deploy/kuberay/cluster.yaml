# A Ray cluster with a pod on each GPU machine. See docs/deploy.md for its two secrets.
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
          # Serves that file.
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
  # In each group, set `replicas` to the number of machines and the GPU limit to all of a machine's
  # GPUs: a pod sees only those that it is given. A pod's name changes, so each takes its machine's.
  # They tolerate our taint and a cordon, so that a repaired machine can be tested before it returns.
  workerGroupSpecs:
    # NVIDIA's GPU feature discovery sets this label.
    - groupName: a100
      replicas: 2
      minReplicas: 0
      maxReplicas: 1000
      rayStartParams: {}
      template:
        spec:
          nodeSelector:
            nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
            - {key: fleetbench/drained, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: fleetbench:cuda
              env:
                - name: FLEETBENCH_NODE
                  valueFrom:
                    fieldRef: {fieldPath: spec.nodeName}
              resources:
                limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "8"}
    # L4, L40, L40S and the RTX Ada cards.
    - groupName: ada
      replicas: 2
      minReplicas: 0
      maxReplicas: 1000
      rayStartParams: {}
      template:
        spec:
          nodeSelector:
            nvidia.com/gpu.compute.major: "8"
            nvidia.com/gpu.compute.minor: "9"
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
            - {key: fleetbench/drained, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: fleetbench:cuda
              env:
                - name: FLEETBENCH_NODE
                  valueFrom:
                    fieldRef: {fieldPath: spec.nodeName}
              resources:
                limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "4"}
    # Set this label yourself: kubectl label node NAME fleetbench/gpu=navi4
    - groupName: navi4
      replicas: 2
      minReplicas: 0
      maxReplicas: 1000
      rayStartParams: {}
      template:
        spec:
          nodeSelector:
            fleetbench/gpu: navi4
          tolerations:
            - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
            - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
            - {key: fleetbench/drained, operator: Exists, effect: NoSchedule}
          securityContext:
            supplementalGroups: [44, 992]  # the machine's groups video and render, for /dev/kfd
          containers:
            - name: ray-worker
              image: fleetbench:rocm
              env:
                - name: FLEETBENCH_NODE
                  valueFrom:
                    fieldRef: {fieldPath: spec.nodeName}
              resources:
                limits: {cpu: "8", memory: 32Gi, amd.com/gpu: "4"}
