apiVersion: v1
kind: ServiceAccount
metadata: {name: widget-operator, namespace: widget-operator}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: widget-operator}
rules:
  - apiGroups: [example.test, apps, config.openshift.io, coordination.k8s.io]
    resources: [widgets, deployments, clusteroperators, clusteroperators/status, leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: widget-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: widget-operator}
subjects: [{kind: ServiceAccount, name: widget-operator, namespace: widget-operator}]
