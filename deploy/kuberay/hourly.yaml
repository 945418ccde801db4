# Reads every GPU's health each hour, with no load. It needs KubeRay 1.7 or later, with the feature
# gate RayCronJob on.
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: fleetbench-health
spec:
  schedule: "30 * * * *"
  timeZone: Etc/UTC
  jobTemplate:
    clusterSelector:
      ray.io/cluster: fleetbench
    # The head's pod may sit on a GPU machine, whose cards it sees on the bus and cannot use.
    # activeDeadlineSeconds only marks the job as failed, so `timeout` ends a run that hangs.
    entrypoint: >-
      timeout --kill-after 60 1500
      fleetbench submit --all-nodes --exclude head --op health --deadline 20m --tag health
      --drain kubernetes --prometheus /metrics/fleetbench.prom
    activeDeadlineSeconds: 1800
    submitterConfig:
      backoffLimit: 0
    submitterPodTemplate:
      spec:
        restartPolicy: Never
        containers:
          - name: ray-job-submitter
            image: fleetbench:cuda
            env:
              - {name: RAY_AUTH_MODE, value: token}
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: fleetbench-ray, key: auth_token}
            resources:
              limits: {cpu: "1", memory: 1Gi}
