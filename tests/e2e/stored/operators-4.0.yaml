apiVersion: v1
kind: List
items:
  - apiVersion: config.openshift.io/v1
    kind: ClusterOperator
    metadata:
      name: machine-api
      creationTimestamp: 2019-04-25T02:00:00Z
    status:
      conditions:
        - {type: Available, status: "True", lastTransitionTime: null}
        - {type: Progressing, status: "False", lastTransitionTime: 2019-04-25T02:10:00Z}
        - {type: Failing, status: "False", lastTransitionTime: 2019-04-25T02:10:00Z}
      extension: null
      relatedObjects: null
      version: 4.0.0
  - apiVersion: config.openshift.io/v1
    kind: ClusterOperator
    metadata:
      name: openshift-samples
    status:
      conditions:
        - {type: Available, status: False, lastTransitionTime: 2019-04-25T03:00:00Z, message: "no samples\nyet"}
        - {type: Progressing, status: "False", lastTransitionTime: 2019-04-25T05:00:00Z}
        - {type: Degraded, status: "True", lastTransitionTime: 2019-04-25T04:30:00Z, reason: ImportFailed}
      relatedObjects: [{group: "", resource: namespaces, name: openshift}]
      versions: [{name: operator, version: 4.1.0}]
  - apiVersion: config.openshift.io/v1
    kind: ClusterOperator
    metadata:
      name: garbled
    status:
      conditions: [{type: Available, status: maybe}, 7]
      relatedObjects: none
      versions: [{name: operator, version: 4.1.0}]
