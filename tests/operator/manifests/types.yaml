apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas: {type: integer}
---
apiVersion: example.test/v1
kind: Widget
metadata:
  name: cluster
  annotations: {release.openshift.io/create-only: "true"}
spec: {replicas: 1}
---
apiVersion: config.openshift.io/v1
kind: ClusterOperator
metadata: {name: widget}
spec: {}
