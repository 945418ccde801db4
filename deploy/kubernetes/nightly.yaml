# Each night, the nodes that nobody wants. This pod is the run's Ray head, and requests no GPU.
#
# For a full cluster, have it run all the time, and take each overdue node between two of its jobs:
#
#   schedule: "0 0,12 * * *"
#   --stale 4d --deadline 715m --tag rolling
#   FLEETBENCH_PRIORITY_CLASS: fleetbench-next
apiVersion: batch/v1
kind: CronJob
metadata:
  name: fleetbench
spec:
  schedule: "0 22 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 43200  # ends a run whose store hangs, so that it blocks no later one
      ttlSecondsAfterFinished: 43200  # with the pod go any holds that it has left
      template:
        spec:
          serviceAccountName: fleetbench
          restartPolicy: Never
          terminationGracePeriodSeconds: 120  # to end the holds, and to store what has arrived
          containers:
            - name: submit
              image: fleetbench:cuda
              args: [fleetbench, submit, --via, kubernetes, --all-nodes, --drain, kubernetes,
                     --stale, 20h, --deadline, 8h, --tag, nightly]
              # Only this pod has the store's keys and the webhook; no hold does.
              envFrom:
                - secretRef: {name: fleetbench}
              env:
                - {name: FLEETBENCH_STORE, value: "s3://fleetbench/results"}
                - {name: FLEETBENCH_PRIORITY_CLASS, value: fleetbench-idle}
                - name: FLEETBENCH_HEAD_IP
                  valueFrom:
                    fieldRef: {fieldPath: status.podIP}
                # The holds and their secret belong to this pod.
                - name: FLEETBENCH_POD_NAME
                  valueFrom:
                    fieldRef: {fieldPath: metadata.name}
                - name: FLEETBENCH_POD_UID
                  valueFrom:
                    fieldRef: {fieldPath: metadata.uid}
              resources:
                limits: {cpu: "4", memory: 8Gi}
