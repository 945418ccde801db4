# The nightly run. It needs KubeRay 1.7 or later, with the feature gate RayCronJob on.
# It has no concurrency policy; `submit` itself refuses to overlap another run. After an outage
# it starts the night that it missed, at any hour, which --start-between refuses.
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: fleetbench-nightly
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  jobTemplate:
    clusterSelector:
      ray.io/cluster: fleetbench
    # The head's pod may sit on a GPU machine, whose cards it sees on the bus and cannot use.
    # activeDeadlineSeconds only marks the job as failed, so `timeout` ends a run that hangs.
    entrypoint: >-
      timeout --kill-after 60 7500
      fleetbench submit --all-nodes --exclude head --deadline 2h --tag nightly
      --start-between 02:00-03:00 --prometheus /metrics/fleetbench.prom
    activeDeadlineSeconds: 7800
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
