# All that `drain --via kubernetes` needs. The head's pod runs under this account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleetbench
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetbench-drain
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  # To name the pods that still run on a sick GPU.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetbench-drain
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: fleetbench-drain}
subjects:
  - {kind: ServiceAccount, name: fleetbench, namespace: default}  # that of the RayCluster
