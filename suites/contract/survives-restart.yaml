id: survives-restart
title: Restarting ${operator} leaves it available and not degraded
description: Every upgrade restarts every operator, and the ClusterOperator API forbids both states in a normal upgrade.
bugs: [https://github.com/openshift/api/blob/master/config/v1/types_cluster_operator.go]
tags: [contract]
for-each:
  - {operator: baremetal, namespace: openshift-machine-api, selector: k8s-app=cluster-baremetal-operator}
  - {operator: machine-api, namespace: openshift-machine-api, selector: k8s-app=machine-api-operator}
  - {operator: cluster-autoscaler, namespace: openshift-machine-api, selector: k8s-app=cluster-autoscaler-operator}
  - operator: openshift-controller-manager
    namespace: openshift-controller-manager-operator
    selector: app=openshift-controller-manager-operator
  - operator: openshift-samples
    namespace: openshift-cluster-samples-operator
    selector: name=cluster-samples-operator
requires:
  exists: co/${operator}
disturbs: ["${operator}"]
throughout:
  - object: co/${operator}
    stays: {Available: True, Degraded: False}
steps:
  - step: Delete the operator's pod
    delete: pods -n ${namespace} -l ${selector}
    expect:
      - object: pods -n ${namespace} -l ${selector}
        becomes: recreated
        within: 10m
  # A new pod can wait minutes for its leader lease, and `throughout` has to see it start.
  - step: Give it time to start
    expect:
      - object: pods -n ${namespace} -l ${selector}
        settles: {Ready: True}
        for: 3m
        within: 10m
recovered:
  - object: pods -n ${namespace} -l ${selector}
    is: {Ready: True}
