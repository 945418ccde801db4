# What `submit --via kubernetes` makes its holds from. It adds the command, the nodes and the GPUs.
# Idle time only: any other pod preempts it. Below -10, the cluster autoscaler ignores it too.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: fleetbench-idle
value: -1000
preemptionPolicy: Never
---
# The next node that comes free: ahead of the pods that wait, and it preempts none. Set the value
# above your jobs', and below that of whatever must never wait two minutes.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: fleetbench-next
value: 100000
preemptionPolicy: Never
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: fleetbench-hold-nvidia
template:
  spec:
    priorityClassName: fleetbench-idle  # FLEETBENCH_PRIORITY_CLASS overrides it
    automountServiceAccountToken: false
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    containers:
      - name: hold
        image: fleetbench:cuda
        # Small, so that a hold for one GPU fits beside other pods. Eight GPUs use more.
        resources:
          requests: {cpu: "2", memory: 8Gi}
        volumeMounts:
          - {name: shared-memory, mountPath: /dev/shm}
    volumes:
      - {name: shared-memory, emptyDir: {medium: Memory}}  # for Ray and NCCL
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: fleetbench-hold-amd
template:
  spec:
    priorityClassName: fleetbench-idle
    automountServiceAccountToken: false
    tolerations:
      - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
    securityContext:
      supplementalGroups: [44, 992]  # the machine's groups video and render, for /dev/kfd
    containers:
      - name: hold
        image: fleetbench:rocm
        resources:
          requests: {cpu: "2", memory: 8Gi}
        volumeMounts:
          - {name: shared-memory, mountPath: /dev/shm}
    volumes:
      - {name: shared-memory, emptyDir: {medium: Memory}}
