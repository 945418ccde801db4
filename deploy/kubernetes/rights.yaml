# All that `submit --via kubernetes` and `drain --via kubernetes` need.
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
  # To see which GPUs are free, and to name the pods that still run on a sick one.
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
  - {kind: ServiceAccount, name: fleetbench, namespace: default}  # wherever you apply this
---
# Holds, in this namespace only. The secret holds a run's token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleetbench-holds
rules:
  - apiGroups: [""]
    resources: [pods, secrets]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetbench-holds
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fleetbench-holds}
subjects:
  - {kind: ServiceAccount, name: fleetbench}
